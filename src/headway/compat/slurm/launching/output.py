"""Where the tasks' output goes, if srun itself must see to that: for labels, or for one task."""

from __future__ import annotations

import os
import stat

from headway.client.fields import of_view
from headway.compat.options import Given
from headway.compat.slurm import values
from headway.compat.slurm.requests import environment
from headway.model import templates
from headway.model.text import restored

TYPE_CHECKING = False
if TYPE_CHECKING:
    from headway.protocol.typed import drafts
    from headway.protocol.typed.views import JobView, StepView


class Routes:
    """Fills in the streams of a step's program, and keeps what the nodes cannot do."""

    def __init__(self, given: Given, job: JobView, program: drafts.Program) -> None:
        self._job, self._program = job, program
        self._only: dict[int, int] = {}  # by stream, the one rank that is shown
        self._templates: dict[int, str] = {}  # labels are added here, so we write those files
        self._by_path: dict[str, int] = {}
        self._by_rank: dict[tuple[int, int], int] = {}
        self._step: StepView | None = None
        for stream in environment.STREAMS:
            number = environment.STREAMS.index(stream)
            pattern = given.get(stream, given.get("output") if stream == "error" else "")
            if values.is_number(pattern) and not number:
                program["input_rank"] = int(pattern)
            elif values.is_number(pattern):
                self._only[number] = int(pattern)
            elif pattern.lower() not in ("", "all", "-"):
                pattern = os.devnull if pattern.lower() == "none" else pattern
                template = environment.path_template(pattern, job["index"] is not None, True)
                if number and "label" in given:
                    self._templates[number] = template
                else:
                    program[stream] = template

    def begin(self, step: StepView) -> None:
        """So that a file is there, and emptied, even if nothing is written to it."""
        self._step = step
        for stream in self._templates:
            self.descriptor(0, stream)

    def descriptor(self, rank: int, stream: int) -> int | None:
        if stream not in self._templates:
            return stream if self._only.get(stream, rank) == rank else None
        if (rank, stream) not in self._by_rank:
            self._by_rank[rank, stream] = self._open(self._templates[stream], rank)
        return self._by_rank[rank, stream]

    def _open(self, template: str, rank: int) -> int:
        job, program, step = self._job, self._program, self._step
        assert step
        place = next((at for at, own in enumerate(step["ranks_by_node"]) if rank in own), 0)
        fields = of_view(job, step["step"])
        fields |= {"rank": rank, "node": step["nodes"][place], "node_index": place}
        path = restored(os.path.join(program["directory"], templates.fill(template, fields)))
        if path not in self._by_path:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            self._by_path[path] = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
            found = os.fstat(self._by_path[path])
            when = templates.emptied(template, job["index"] is not None, True)
            is_stale = when == "if-older" and found.st_mtime < (job["started_at"] or 0) - 0.02
            keeps = program["append"] or job["attempt"] > 1 or not stat.S_ISREG(found.st_mode)
            if (when == "always" or is_stale) and not keeps:
                os.ftruncate(self._by_path[path], 0)
        return self._by_path[path]
