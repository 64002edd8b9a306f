"""Why a part could not start."""

from typing import Literal


class LaunchFailure(Exception):
    """The job is at fault, and would fail on any node."""

    how: Literal["launch", "node-fault"] = "launch"

    def __init__(self, message: str, code: int = 1, stage: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.code = code
        self.stage = stage  # as in an Outcome


class NodeFault(LaunchFailure):
    """The node is at fault, and the job may do better elsewhere."""

    how = "node-fault"
