"""Requests from inside a job, or from the client that is attached to it."""

from headway.cluster.jobs import actions, runs, steps, submission
from headway.cluster.nodes import membership, service
from headway.cluster.state import Held
from headway.controller.context import Context
from headway.controller.handlers.submit import Blobs
from headway.controller.later import Later
from headway.controller.site import auditing
from headway.controller.store import quota
from headway.controller.views import privacy
from headway.controller.views.jobs import step_view
from headway.model.errors import Forbidden, Invalid, NotFound
from headway.model.jobs import STARTED, Job, Outcome, State
from headway.model.text import printable
from headway.protocol.requests import (
    Comment,
    Finish,
    Listen,
    Renew,
    ReportFailed,
    StartStep,
    StopStep,
    Tell,
    WaitStep,
)


def _own(context: Context, reference: str) -> Job:
    job = context.state.find(reference)
    context.check_owns(job)
    actions.check_live(job)
    return job


def start_step(context: Context, request: StartStep) -> object:
    cluster, blobs = context.cluster, Blobs(request.blobs)
    job = _own(context, request.job)
    shape = submission.checked_shape(request.shape)
    program = submission.checked_program(blobs.by_digest(request.program))
    if program.items:
        raise Invalid("A step has no items of its own.", code="bad-items")
    submission.check_command(request.command, program)
    submission.check_image(cluster, program)
    program = submission.without_limits(program, cluster.config.cluster.node_limits)
    how = request.overlap, request.overcommit
    if program.rank_nodes:
        slices = steps.place_ranks(cluster, job, shape, program.rank_nodes, *how)
    else:
        slices = steps.place(cluster, job, shape, *how)
    if slices is None and context.patient:
        others, state = list(cluster.steps.get(job.id, {}).values()), job.state
        raise Later(
            lambda: job.state is not state or not all(step.live for step in others),
            request.patience,
        )
    if slices is None:
        return {"step": None}
    blobs.save(context, quota.ROW_BYTES + sum(map(len, request.command)) + len(request.name))
    step = steps.start(
        cluster, job, slices, request.name, request.command, program, shape, request.overlap
    )
    return {"job": job.id, "step": step_view(cluster, job, step)}


def wait_step(context: Context, request: WaitStep) -> object:
    job = context.state.find(str(request.job))
    step = context.cluster.steps.get(job.id, {}).get(request.step)
    if step is None or step.attempt != request.attempt:
        step = context.state.store.step(job.id, request.attempt, request.step)
    if step is None:
        raise NotFound(f"Job {job.label} has no such step.", code="unknown-step")
    if step.live and context.patient:
        raise Later(lambda: not step.live, request.patience)
    view = step_view(context.cluster, job, step)
    return {"step": view if privacy.may_see(context, job) else privacy.public_view(view)}


def stop_step(context: Context, request: StopStep) -> object:
    job = context.state.find(request.job)
    context.check_may_change(job)
    step = actions.find_step(context.cluster, job, request.step)
    outcome = Outcome(State.CANCELLED, "cancelled", f"{context.user} cancelled it.", context.user)
    runs.stop(context.cluster, job, step, outcome, request.grace)
    auditing.note_jobs(context, request, [(job.label, job)])
    return {}


def finish(context: Context, request: Finish) -> object:
    actions.finish(context.cluster, _own(context, str(request.job)), request.exit_code)
    return {}


def comment(context: Context, request: Comment) -> object:
    actions.comment(context.cluster, _own(context, request.job), request.rank, request.text)
    return {}


def tell(context: Context, request: Tell) -> object:
    job = context.state.find(request.job)
    context.check_may_change(job)
    actions.check_live(job)
    actions.tell(context.cluster, job, printable(request.text))
    return {}


def listen(context: Context, request: Listen) -> object:
    job = context.state.find(request.job)
    context.check_owns(job)
    if job.state not in STARTED or not job.attempts:
        return {"told": None}
    attempt = job.attempts[-1]
    if context.patient and len(attempt.told) <= request.heard:
        raise Later(lambda: len(attempt.told) > request.heard or not attempt.live, request.patience)
    return {"told": attempt.told[request.heard :]}


def report_failed(context: Context, request: ReportFailed) -> object:
    job = _own(context, request.job)
    node = membership.find(context.cluster, request.node)
    held = job.attempts[-1].slices if job.state in STARTED and job.attempts else ()
    if all(each.node != node.name for each in held):
        message = f"Job {job.label} does not run on {node.name}, so it cannot speak for it."
        raise Forbidden(message, code="not-its-node")
    reason = f"job {job.label} reports: {request.reason}"
    service.report_failed(context.cluster, node, context.user, reason, context.is_operator)
    return {}


def renew(context: Context, request: Renew) -> object:
    """What has ended meanwhile, or is somebody else's, is passed over."""
    cluster = context.cluster
    named: list[Held] = [("job", number, 0) for number in request.jobs]
    named += (("step", number, step) for number, step in request.steps)
    named += (("reservation", number, 0) for number in request.reservations)
    context.caller.renewed = []
    for held in named:
        if held[0] == "reservation":
            reservation = cluster.reservations.get(held[1])
            owner = reservation.owner if reservation else None
        else:
            owner = job.user if (job := cluster.jobs.get(held[1])) else None
        if owner == context.user and held in cluster.clients:
            cluster.attach(held)
            context.caller.renewed.append(held)
    return {"lease": float(cluster.config.cluster.client_lease)}
