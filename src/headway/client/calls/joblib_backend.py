"""joblib's batches as an executor's calls, which is how scikit-learn comes to use a cluster."""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any

from joblib import ParallelBackendBase
from joblib.parallel import AutoBatchingMixin


class Backend(AutoBatchingMixin, ParallelBackendBase):  # type: ignore[misc]
    supports_retrieve_callback = True
    default_n_jobs = -1

    def __init__(self, executor: Executor, workers: int) -> None:
        super().__init__()
        self._executor, self._workers = executor, workers
        self._open: set[Future[Any]] = set()

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        if n_jobs == 0:
            raise ValueError("n_jobs == 0 in Parallel has no meaning")
        n_jobs = n_jobs or self.default_n_jobs
        return n_jobs if n_jobs > 0 else max(1, self._workers + 1 + n_jobs)

    def submit(
        self, func: Callable[[], Any], callback: Callable[[Future[Any]], None] | None = None
    ) -> Future[Any]:
        future = self._executor.submit(func)
        self._open.add(future)
        future.add_done_callback(self._open.discard)
        if callback:
            future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, future: Future[Any]) -> Any:
        return future.result()

    def abort_everything(self, ensure_ready: bool = True) -> None:
        for future in list(self._open):
            future.cancel()

    def terminate(self) -> None:
        self.reset_batch_stats()
