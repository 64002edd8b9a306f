"""Whether a job could still run with more memory or time. Who may submit it is not asked again."""

from headway.model.errors import Refused
from headway.model.jobs import Shape
from headway.model.settings import Seconds
from headway.scheduling import admission
from headway.scheduling.site import terms
from headway.scheduling.state import SchedulerState


def could_run(state: SchedulerState, user: str, queue: str, shape: Shape, now: float) -> bool:
    """`shape` differs from an admitted one only in those amounts."""
    own = terms.class_of(state.policy, shape), terms.member(state.policy, shape.project, user)
    partition = state.inventory.partitions.get(shape.partition)
    longest = [each.max_time for each in (*own, partition) if each and each.max_time]
    reservation = state.timeline.reservations.get(shape.reservation or 0)
    if reservation and reservation.ends_at:
        longest.append(Seconds(reservation.ends_at - now))
    if shape.time and shape.time > min(longest, default=shape.time):
        return False
    if partition is None or (shape.reservation is not None and reservation is None):
        return False
    try:
        slices = admission.check_fits(state, state.pending.user_request(user, shape).compiled)
        per_job = [(each.max_per_job, "") for each in own if each.max_per_job]
        admission.check_limits(state, user, state.tree.leaf(queue), shape, slices, per_job)
    except Refused:
        return False
    return True
