"""The state machine together with its store: load it, look past it into history, commit it."""

import hashlib
from collections import OrderedDict
from collections.abc import Iterator, Sequence

import zmq

from headway.cluster import notices, recovery
from headway.cluster.jobs import actions, arrays
from headway.cluster.state import Cluster, Outbox
from headway.controller import items
from headway.controller.autoscale import Autoscaler
from headway.controller.calls import staffing
from headway.controller.calls.executors import Executors
from headway.controller.history.overall import Row
from headway.controller.index.indexer import Indexer
from headway.controller.loading import Loader
from headway.controller.monitoring import Monitor
from headway.controller.quarantine import Quarantine
from headway.controller.rules.runner import RuleRunner
from headway.controller.store import pruning
from headway.controller.store.quota import StoredBytes
from headway.controller.store.records import Credential, Settings
from headway.controller.store.store import Batch, Store
from headway.model import config, indices
from headway.model.errors import Invalid, NotFound
from headway.model.jobs import Job, Program
from headway.model.nodes import Node, Reservation
from headway.model.site.amendments import Edit
from headway.model.site.spending import Spending
from headway.model.units import format_size
from headway.protocol.link import Notify
from headway.protocol.requests import Selector

_CACHED_BLOB_BYTES = 32 << 20
_SMALL_BLOB_BYTES = 64 << 10
_AUDIT_LENGTH = 20_000


class PersistentState:
    """The cluster in memory, the store behind it, and the changes that have yet to be committed.

    It is made afresh from the store at start-up, and after any commit that failed. The engine,
    which alone gives a `quarantine`, loads a long queue over its turns.
    """

    def __init__(
        self, store: Store, now: float, steady: float, quarantine: Quarantine | None = None
    ) -> None:
        self.store = store
        self.settings = store.records("cluster", Settings)["settings"]
        self.credentials = store.records("credential", Credential)
        self.batch = Batch()
        self.closing = False  # the controller is to exit after this turn
        self._blobs: OrderedDict[str, bytes] = OrderedDict()
        self._blob_bytes = 0
        self._saved_blobs: set[str] = set()  # since the last pruning, which goes by that time

        self.amendments = store.records("amendment", list[Edit])  # by the entity that they change
        edits = (edit for some in self.amendments.values() for edit in some)
        self.written = config.amended(config.parse(self.settings.config), edits)
        applied = config.in_force(self.written, self.settings.shared)
        self.rules = RuleRunner()  # the engine puts its own here, which outlasts this state
        self.warnings: list[str] = []  # about disks that are filling
        cluster = self.cluster = Cluster(applied, now)
        cluster.steady = cluster.swept_at = steady
        counters = store.records("counter", int)
        cluster.last_job = counters.get("job", 0)
        self._last_audit = counters.get("audit", 0)
        cluster.last_reservation = counters.get("reservation", 0)
        cluster.scheduler.restore_learned(store.records("learned", list[float]))
        cluster.scheduler.budgets.restore(store.records("spending", Spending))
        self.loader = Loader(store, cluster, quarantine or Quarantine())
        recovery.restore(
            cluster,
            store.records("node", Node).values(),
            store.records("reservation", Reservation).values(),
            self.loader.first,
            store.live_steps(),
        )
        notices.restore(cluster, store.records("notice", Notify))
        self.stored = StoredBytes(store.records("stored", list[int]))
        self._counters = (cluster.last_job, cluster.last_reservation)
        self.node_keys = {node.key: node.name for node in cluster.nodes.values()}
        self.executors = Executors(store, lambda: self.batch, counters.get("executor", 0))
        self.monitor = Monitor(cluster, store.records("use", Row))
        self.index = Indexer(store, cluster)
        self.autoscaler = Autoscaler(self)
        while quarantine is None and not self.loader.is_done:
            self.loader.load_some(self)

    def commit(self) -> Outbox:
        """Store everything that has changed, and give what may now be acted on."""
        cluster, batch, self.batch = self.cluster, self.batch, Batch()
        for number in self.stored.add_ended(batch, cluster.out.jobs.values(), cluster.now):
            self._hold_if_full(cluster.jobs.get(number))
        out, records = cluster.take(), batch.records
        if self.executors.workers:
            staffing.note_jobs(self.executors, out.jobs)
        self.autoscaler.note_use(out.acknowledged)
        batch.jobs, batch.steps = list(out.jobs.values()), list(out.steps.values())
        for name, node in out.nodes.items():
            records["node", name] = node
        for number, reservation in out.reservations.items():
            records["reservation", str(number)] = reservation
        for key, notice in out.notices.items():
            records["notice", key] = notice
        for project, spending in out.spending.items():
            records["spending", project] = spending
        if self._counters != (counters := (cluster.last_job, cluster.last_reservation)):
            records["counter", "job"], records["counter", "reservation"] = counters
            self._counters = counters
        for key, row in self.monitor.history.take_unsaved(self.closing).items():
            records["use", key] = row
        if batch:
            for key, learned in cluster.scheduler.take_learned().items():
                records["learned", key] = learned
            self.store.commit(batch, cluster.now)
        return out

    def _hold_if_full(self, job: Job | None) -> None:
        """An array is small when it is accepted, and could then fill the disk task by task."""
        limit = self.cluster.config.cluster.max_stored_per_user
        if job and job.array and job.array.waiting and self.stored.by_user[job.user] > limit:
            fault = f"Its user has stored more than {format_size(limit)} (max_stored_per_user)."
            actions.set_aside(self.cluster, job, fault)

    def audit(self, user: str, action: str, subject: str, detail: str = "") -> None:
        """It is committed together with the change."""
        self._last_audit = self.batch.records["counter", "audit"] = self._last_audit + 1
        subject, detail = (each.replace("\0", "")[:_AUDIT_LENGTH] for each in (subject, detail))
        self.batch.audit.append((self._last_audit, self.cluster.now, user, action, subject, detail))

    def save_settings(self) -> None:
        self.batch.records["cluster", "settings"] = self.settings

    def set_credential(self, key: str, credential: Credential | None) -> None:
        self.batch.records["credential", key] = credential
        if credential is None:
            del self.credentials[key]
        else:
            self.credentials[key] = credential

    def new_invitation(
        self, user: str | None, expires_at: float, provider: str = "", uses: int = 1
    ) -> tuple[str, str]:
        """Its public key, and the secret one, which is not kept."""
        public, secret = (key.decode() for key in zmq.curve_keypair())
        self.set_credential(public, Credential("invitation", user, expires_at, provider, uses))
        return public, secret

    def credential(self, kind: str, key: str, now: float) -> Credential | None:
        found = self.credentials.get(key)
        return found if found and found.kind == kind and found.expires_at > now else None

    # Jobs

    def job(self, job_id: int, index: int | None = None) -> Job | None:
        """Any job that is known, ended or not. A task without a record is a stand-in."""
        cluster = self.cluster
        job = cluster.jobs.get(job_id) or cluster.out.jobs.get(job_id) or self.store.job(job_id)
        if job is None or index is None:
            return job
        if job.array is None:
            return None
        if job_id in cluster.tasks and (live := cluster.tasks[job_id].by_index.get(index)):
            return live
        return arrays.without_record(job, index) or next(
            self.ended_tasks(job_id, index, index), None
        )

    def ended_tasks(self, array_id: int, low: int = 0, high: int = 2**31) -> Iterator[Job]:
        fresh = {
            task.id: task
            for task in self.cluster.out.jobs.values()
            if task.array_id == array_id and low <= (task.index or 0) <= high
        }
        yield from (task for task in fresh.values() if task.ended_at is not None)
        while page := self.store.tasks(array_id, low, high, 1000):
            yield from (task for task in page if task.ended_at is not None and task.id not in fresh)
            low = (page[-1].index or 0) + 1

    def find(self, reference: str) -> Job:
        """The one job or task that `12` or `12_3` names."""
        job_id, index = one_job(reference)
        if (job := self.job(job_id, index)) is None:
            raise unknown(reference)
        return job

    def find_all(self, references: Sequence[str]) -> list[Job]:
        """As `find`, with one query for those that have left memory."""
        named, cluster = [one_job(each) for each in references], self.cluster
        ids = [job_id for job_id, index in named if index is None]
        ids = [each for each in ids if each not in cluster.jobs and each not in cluster.out.jobs]
        page = self.store.page(Selector(), ids, None, False, None, False, len(ids)) if ids else ()
        stored: dict[object, Job] = {(job.id, None): job for job in page}
        pairs = zip(named, references, strict=True)
        return [stored.get(key) or self.find(text) for key, text in pairs]

    # Blobs

    def save_blob(self, data: bytes, is_environment: bool = False) -> str:
        digest = digest_of(data)
        if digest not in self._saved_blobs:
            self._saved_blobs.add(digest)
            self.batch.blobs[digest] = (is_environment, data)
            self._cache(digest, data)
        return digest

    def is_stored(self, digest: str, size: int) -> bool:
        """A small blob that has not been seen lately counts as new, which spares a query."""
        return digest in self._saved_blobs or (size > _SMALL_BLOB_BYTES and bool(self.blob(digest)))

    def blob(self, digest: str) -> bytes | None:
        if digest in self._blobs:
            self._blobs.move_to_end(digest)
            return self._blobs[digest]
        if (data := self.store.blob(digest)) is not None:
            self._cache(digest, data)
        return data

    def _cache(self, digest: str, data: bytes) -> None:
        self._blob_bytes += len(data) - len(self._blobs.get(digest, b""))
        self._blobs[digest] = data
        while self._blob_bytes > _CACHED_BLOB_BYTES:
            self._blob_bytes -= len(self._blobs.popitem(last=False)[1])

    def prune(self) -> Iterator[None]:
        cluster = self.cluster
        self._saved_blobs.clear()
        self._blobs.clear()
        self._blob_bytes = 0
        for key, credential in list(self.credentials.items()):
            if credential.expires_at < cluster.now:
                self.set_credential(key, None)
        programs = {job.program for job in cluster.jobs.values()}
        programs.update(step.program for steps in cluster.steps.values() for step in steps.values())
        programs.update(notice.program for notice in cluster.notices.values())
        staffing.expire(self.executors, cluster.now)
        pools = (pool for each in self.executors.open.values() for pool in each.record.pools)
        programs.update(pool.job.program for pool in pools)
        self.stored.expire(self.batch, cluster.config.history.keep, cluster.now)
        in_use = {digest for program in programs for digest in digests(program)}
        for manifest in {program.items for program in programs if program.items}:
            in_use.update(items.digests(self.blob, manifest))
        history = cluster.config.history
        return pruning.prune(self.store, in_use, history.keep, cluster.now, history.keep_audit)


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def digests(program: Program) -> list[str]:
    return [each for each in (program.script, program.environment, program.templates) if each]


def one_job(reference: str) -> tuple[int, int | None]:
    job_id, chosen = indices.parse_reference(reference)
    if chosen is not None and indices.count(chosen) != 1:
        raise Invalid(f"{reference} names several tasks.", "Name one.", "bad-job-id")
    return job_id, chosen[0][0] if chosen else None


def unknown(reference: str) -> NotFound:
    hint = "`headway jobs --all` lists the known ones."
    return NotFound(f"There is no job {reference}.", hint, "unknown-job")
