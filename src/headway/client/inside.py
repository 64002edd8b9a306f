"""What a process can learn and say from inside a job."""

import os

from headway.client.cluster import connect
from headway.model.errors import Refused


class Here:
    """This process's job, rank and node."""

    def __init__(self) -> None:
        if "HEADWAY_JOB_ID" not in os.environ:
            message = "This process is not part of a job: HEADWAY_JOB_ID is not set."
            raise Refused(message, code="not-in-a-job")
        self.job_id = int(os.environ["HEADWAY_JOB_ID"])
        self.rank = int(os.environ.get("HEADWAY_RANK", 0))
        self.size = int(os.environ.get("HEADWAY_SIZE", 1))
        self.node = os.environ.get("HEADWAY_NODE", "")
        self._cluster = connect()
        self._host = self._cluster.host(self.node)

    def slots(self) -> int:
        """The CPUs that the job holds on this node."""
        return self._host.slots(self.job_id)

    def attribute(self, name: str) -> bool | int | float | str:
        return self._host.attribute(name)

    def scaling(self, name: str) -> float:
        return self._host.scaling(name)

    def comment(self, text: str) -> None:
        """Replace this rank's comment, which `jobs` and `show` display."""
        self._cluster._connection.ask("comment", job=str(self.job_id), rank=self.rank, text=text)

    def report_failed(self, node: str, reason: str) -> None:
        """Have one of this job's nodes drained until it proves healthy."""
        self._cluster._connection.ask(
            "report-failed", job=str(self.job_id), node=node, reason=reason
        )


def here() -> Here:
    """Raises Refused outside a job."""
    return Here()
