"""The states of a job or a task, and the ways between them. An array's follow from its tasks'."""

from headway.model.jobs import LIVE, State

ENDED = tuple(state for state in State if state not in LIVE)

# `queueing.set_state` allows no other change.
TRANSITIONS: dict[tuple[State, State], str] = {
    (State.PENDING, State.RUNNING): "starts",
    (State.PENDING, State.CANCELLED): "cancel, or a dependency fails",
    (State.PENDING, State.NODE_FAILED): "prefetched to one lost node too many",
    (State.RUNNING, State.PENDING): "retry, requeue, preemption or lost node",
    (State.RUNNING, State.COMPLETED): "exit code 0",
    (State.RUNNING, State.FAILED): "other exit code, signal or bad launch",
    (State.RUNNING, State.CANCELLED): "cancel",
    (State.RUNNING, State.TIMEOUT): "time limit",
    (State.RUNNING, State.OUT_OF_MEMORY): "memory limit",
    (State.RUNNING, State.NODE_FAILED): "lost node, and no rerun",
    (State.RUNNING, State.SUSPENDED): "suspend, or preemption",
    (State.SUSPENDED, State.RUNNING): "resume, once its CPUs are free",
    (State.SUSPENDED, State.PENDING): "as when running",
    **{(State.SUSPENDED, state): "as when running" for state in ENDED},
} | {(state, State.PENDING): "requeue" for state in ENDED}
