"""Requests of executors and their workers. Only an executor's own user gets its pickles."""

from itertools import islice

from headway.controller.calls import staffing
from headway.controller.calls.executors import ROW_BYTES
from headway.controller.calls.records import Line, Open, Pool, Worker
from headway.controller.context import Context
from headway.controller.handlers import submit
from headway.controller.later import Later
from headway.controller.rules import ruling
from headway.controller.store import quota
from headway.controller.store.calls import CallRow
from headway.model import limits, units
from headway.model.errors import Invalid, NotFound, Refused
from headway.model.jobs import STARTED, Job
from headway.protocol.calls import Call, CancelCalls, Collect, Discard, ListExecutors, Work
from headway.protocol.requests import OpenPool

_SHIFT_SECONDS = 60.0  # after which a worker makes way, if other jobs wait
_FRESH_PART = 0.1  # of its time limit, in which a worker takes calls
_REPLY_BYTES = 12 << 20  # of small pickles; one large one goes alone
_NOTHING = {"calls": ()}


def _own(context: Context, number: int, or_operator: bool = False) -> Open:
    executor = context.state.executors.open.get(number)
    if executor and (executor.record.user == context.user or (or_operator and context.is_operator)):
        return executor
    hint = "One is kept until it is shut down, or for a week. `headway executors` lists them."
    raise NotFound(f"You have no executor {number}.", hint, "unknown-executor")


def open_pool(context: Context, request: OpenPool) -> object:
    executors, now = context.state.executors, context.cluster.now
    executor = None if request.executor is None else _own(context, request.executor)
    own = [each for each in executors.open.values() if each.record.user == context.user]
    if len(executor.lines if executor else own) >= limits.EXECUTORS:
        what = "kinds of worker in this executor" if executor else "executors"
        hint = "`headway executors --discard ID` removes one."
        raise Refused(f"You have {limits.EXECUTORS:,} {what}.", hint, "too-many-executors")
    blobs = submit.Blobs(request.blobs)
    ((asked, note),) = ruling.on_submit(context, [request.job], request.blobs)
    job = submit.prepare(context, asked, blobs, {}) if not asked.after else None
    if job is None or job.array or job.shape.procs > 1 or job.rules.attached or not job.rules.rerun:
        hint = "Leave out after, array, nodes, procs and no_rerun."
        raise Invalid("A worker is one process, which may be run again.", hint, "bad-option")
    job.note, groups = note, context.groups(context.user)
    blobs.save(context, quota.row_bytes(job))
    executor = executor or executors.create(context.user, groups, now)
    executor.record.pools.append(Pool(job, request.most, request.idle))
    executor.lines.append(Line())
    executors.save(executor, now)
    return {"executor": executor.record.id, "pool": len(executor.lines) - 1, **ruling.notes([note])}


def _room(context: Context) -> int:
    state, user = context.state, context.user
    used = state.stored.by_user[user] + state.executors.sizes[user]
    return context.cluster.config.cluster.max_stored_per_user - used


def _full(context: Context) -> str:
    most = units.format_size(context.cluster.config.cluster.max_stored_per_user)
    return (
        f"Your jobs, calls and results would take over {most} of the store (max_stored_per_user)."
    )


def call(context: Context, request: Call) -> object:
    executors, executor = context.state.executors, _own(context, request.executor)
    record, first, count = executor.record, executor.record.calls, len(request.arguments)
    needs = request.after.values()
    if request.pool >= len(executor.lines) or any(max(each, default=-1) >= first for each in needs):
        raise Invalid("The call names a pool or a call that there is not.", code="bad-request")
    if any(len(each) > limits.DEPENDENCIES for each in needs):
        message = f"A call can take at most {limits.DEPENDENCIES:,} futures."
        raise Invalid(message, code="out-of-range")
    if len(executor.pool_of) + count > limits.CALLS:
        message = f"An executor can have at most {limits.CALLS:,} calls that have not ended."
        raise Refused(message, "Wait for some, or give map a chunksize.", "too-many-calls")
    sizes = [len(request.function), *map(len, request.arguments)]
    if (size := sum(sizes) + count * ROW_BYTES) > _room(context):
        hint = "`headway executors` lists what could be discarded."
        raise Refused(_full(context), hint, "too-much-stored")
    rows, fresh = executors.rows(executor), context.state.batch.calls.calls
    for place, arguments in enumerate(request.arguments):
        number, after = first + place, request.after.get(place, ())
        function, needed = None if place else request.function, " ".join(map(str, after))
        row = CallRow(record.id, number, request.pool, first, needed, function, arguments)
        fresh[record.id, number] = row
        executor.add(number, request.pool, after)
        if after and (failed := rows.a_failure([n for n in after if n not in executor.pool_of])):
            executors.finish(executor, number, failed.outcome, bytes(failed.data))
    record.calls += count
    executors.count_bytes(executor, size, max(sizes))
    executors.save(executor, context.cluster.now)
    return {"first": first}


def work(context: Context, request: Work) -> object:
    cluster, executors = context.cluster, context.state.executors
    job, worker = cluster.jobs.get(request.job), executors.workers.get(request.job)
    if job is None or worker is None:
        return _NOTHING
    context.check_owns(job)
    if job.assigned is not None and context.patient:  # its start has yet to be reported
        raise Later(lambda: job.assigned is None, 60, free=True)
    if job.state not in STARTED or len(job.attempts) != request.attempt:
        return _NOTHING
    executor = executors.open[worker.executor]
    line = executor.lines[worker.pool]
    if worker.attempt != request.attempt or request.serial > worker.serial:
        _take_results(context, executor, worker, request)
    elif request.serial < worker.serial:
        return _NOTHING
    while worker.held or (line.ready and not _retires(context, executor, job, worker)):
        if reply := _hand_out(context, executor, worker, request):
            return reply
    if not line.ready and context.patient and not job.attempts[-1].outcome:
        idle = executor.record.pools[worker.pool].idle
        raise Later(lambda: bool(line.ready) or worker.job not in executors.workers, idle)
    if not line.ready:
        staffing.dismiss_waiting(executors, cluster, line)
    if not job.attempts[-1].outcome:  # or its end decides what follows
        executors.drop_worker(worker)
    return _NOTHING


def _take_results(context: Context, executor: Open, worker: Worker, request: Work) -> None:
    executors, room = context.state.executors, _room(context)
    held = set(worker.held) if worker.attempt == request.attempt else set()
    for number, outcome, data in request.results:
        if number in held and (room := room - len(data)) < 0:
            executors.lose(executor, [number], code="too-much-stored", message=_full(context))
        elif number in held:
            executors.finish(executor, number, outcome, data)
    executor.give_back(worker)
    executor.lines[worker.pool].false_starts = 0
    worker.attempt, worker.serial = request.attempt, request.serial
    executors.save_worker(worker)
    executors.save(executor, context.cluster.now)


def _retires(context: Context, executor: Open, job: Job, worker: Worker) -> bool:
    """So that a call has time, and so that a busy executor queues for its share like anybody."""
    attempt = job.attempts[-1]
    if attempt.outcome or worker.serial <= 1:
        return bool(attempt.outcome)
    age = context.cluster.now - attempt.started_at - attempt.paused
    if job.shape.time and age > _FRESH_PART * job.shape.time:
        return True
    if age <= _SHIFT_SECONDS:
        return False
    own = sum(not each.attempt for each in executor.lines[worker.pool].workers.values())
    return context.cluster.scheduler.waiting() > own


def _hand_out(context: Context, executor: Open, worker: Worker, request: Work) -> object:
    """Nothing, if the calls whose turn it was have had to be failed."""
    executors, line = context.state.executors, executor.lines[worker.pool]
    rows = executors.rows(executor)
    fair = -(-len(line.ready) // (2 * len(line.workers)))
    most = max(1, min(request.most, fair, _REPLY_BYTES // executor.record.largest))
    numbers = worker.held or tuple(islice(line.ready, most))
    found = rows.calls(numbers)
    calls: list[tuple[int, int, bytes, list[int]]] = []
    needs: dict[int, None] = {}
    for row in map(found.__getitem__, numbers):
        after = list(map(int, row.after.split()))
        is_alone = row.number in executor.strikes or len(after) > 1
        if calls and not worker.held and (is_alone or row.function_of != calls[0][1]):
            break
        calls.append((row.number, row.function_of, bytes(row.arguments), after))
        needs |= dict.fromkeys(after)
        if is_alone and not worker.held:
            break
    if len(needs) > 1 and rows.size_of_results(list(needs)) > limits.PICKLE_BYTES:
        most_text = units.format_size(limits.PICKLE_BYTES)
        message = (
            f"The results of the futures that this call takes are over the limit of {most_text}."
        )
        executors.lose(executor, [calls[0][0]], code="too-large", message=message)
        executors.save(executor, context.cluster.now)
        return None
    worker.held = tuple(each[0] for each in calls)
    for number in worker.held:
        line.ready.pop(number, None)
    executors.save_worker(worker)
    function = None
    if (first := calls[0][1]) != request.known:
        function = bytes((found.get(first) or rows.calls([first])[first]).function or b"")
    inputs = {number: bytes(row.data) for number, row in rows.results(list(needs)).items()}
    return {"calls": calls, "function": function, "inputs": inputs}


def collect(context: Context, request: Collect) -> object:
    executors, executor = context.state.executors, _own(context, request.executor)
    record = executor.record
    if request.seen >= record.results and context.patient and request.patience:
        raise Later(
            lambda: record.results > request.seen or record.id not in executors.open,
            request.patience,
        )
    most = max(1, min(2000, _REPLY_BYTES // record.largest))
    return {"calls": record.calls, "results": executors.rows(executor).page(request.seen, most)}


def cancel_calls(context: Context, request: CancelCalls) -> object:
    executors, executor = context.state.executors, _own(context, request.executor)
    cancelled = list(filter(executor.is_waiting, request.numbers))
    for number in cancelled:
        executors.finish(executor, number, "cancelled", b"")
    executors.save(executor, context.cluster.now)
    return {"cancelled": cancelled}


def discard(context: Context, request: Discard) -> object:
    executor = _own(context, request.executor, or_operator=True)
    staffing.discard(context.state.executors, context.cluster, executor, context.user)
    if (user := executor.record.user) != context.user:
        context.state.audit(context.user, "discard", f"executor {request.executor} of {user}")
    return {}


def list_executors(context: Context, request: ListExecutors) -> object:
    views = []
    for executor in context.state.executors.open.values():
        if (record := executor.record).user == context.user or context.is_operator:
            workers = [each for line in executor.lines for each in line.workers.values()]
            running = sum(len(each.held) for each in workers)
            views.append(
                {
                    "id": record.id,
                    "user": record.user,
                    "name": record.pools[0].job.name,
                    "waiting": len(executor.pool_of) - running,
                    "running": running,
                    "ended": record.results,
                    "workers": [each.job for each in workers],
                    "size": record.size,
                    "used_at": record.used_at,
                }
            )
    return {"executors": views}
