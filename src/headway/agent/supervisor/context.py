"""What a job's processes are told: template fields, paths, the command and the environment."""

import os
import time
from functools import lru_cache
from typing import NamedTuple

import msgspec

from headway.agent import interpreter, tree
from headway.agent.hardware import binding, topology, visibility
from headway.agent.messages import Setup, Work, ordinal
from headway.agent.supervisor.accounts import Account
from headway.agent.supervisor.failure import LaunchFailure
from headway.model import templates
from headway.model.fields import (
    Fields,
    of_allocation,
    of_cores,
    of_job,
    of_parts,
    of_terms,
    ranks_on,
)
from headway.model.jobs import ALL_CPUS, Allocation, Slice, Templates
from headway.model.sweeps import items
from headway.model.text import restored
from headway.model.variables import OF_RANKS, drop_marked, mark

PMI_DESCRIPTOR = 21  # clear of those that shell scripts use
_DEFAULT_PATH = b"/usr/local/bin:/usr/bin:/bin"
_JOB_VARIABLES = [
    b"HEADWAY_" + name
    for name in b"JOB_ID ARRAY_ID ATTEMPT TASK_INDEX STEP NODE NODES RANK SIZE LOCAL_RANK CPUS "
    b"HOSTFILE SUPERVISOR".split()
] + [b"PMI_FD", b"PMI_RANK", b"PMI_SIZE"]
_NO_TEMPLATES = Templates()
_of_allocation = lru_cache(maxsize=1)(of_allocation)  # a slot's jobs may differ in memory


class Rank(NamedTuple):
    """Everything that starting one process takes."""

    number: int
    command: tuple[str, ...]
    environment: dict[bytes, bytes]
    input: str  # absolute paths, or nothing
    output: str
    error: str
    cpus: tuple[int, ...]  # to pin it to
    fields: Fields
    pid_variable: str = ""
    domains: tuple[int, ...] = ()  # for its memory


class _Layout(NamedTuple):
    """What follows from the allocation alone, and so is the same for all tasks of a slot."""

    place: int  # among the nodes
    held: Slice
    job_held: Slice
    ranks: list[int]  # on this node
    size: int
    nodes: bytes
    hosts: bytes
    fields: Fields


def _node_fields(index: int, held: Slice, job_held: Slice) -> Fields:
    return {
        "node": held.node,
        "node_index": index,
        "node_procs": held.procs,
        "step_cpus": held.cpus,
        "node_cpus": job_held.cpus,
        "node_memory_mb": -(-job_held.memory >> 20) or None,
        "node_gpus": len({card for card, _ in job_held.gpus}) or None,
    }


@lru_cache(maxsize=1)
def _layout(
    node: str, slices: Allocation, job_slices: Allocation, cyclic: bool, rank_nodes: tuple[str, ...]
) -> _Layout:
    names = [held.node for held in slices]
    index = names.index(node)
    job_held = next((held for held in job_slices if held.node == node), slices[index])
    own = tuple([(s.node, s.procs, s.cpus) for s in slices])
    whole = tuple([(s.node, s.procs, s.cpus) for s in job_slices])
    fields = _of_allocation(own, whole) | _node_fields(index, slices[index], job_held)
    ranks = ranks_on(index, names, [held.procs for held in slices], cyclic, rank_nodes)
    fields["node_ranks"] = ",".join(map(str, ranks))
    size = sum(held.procs for held in slices)
    hosts = "".join(f"{held.node}\n" * held.procs for held in slices).encode()
    nodes = ",".join(names).encode()
    return _Layout(index, slices[index], job_held, ranks, size, nodes, hosts, fields)


@lru_cache(maxsize=1)
def inherited(
    blob: bytes, account: Account, directory: str, of_step: bool = False
) -> dict[bytes, bytes]:
    """The submitter's environment without what an enclosing job put there. Copy before changing."""
    entries = (entry.partition(b"=") for entry in blob.split(b"\0"))
    variables = {name: value for name, equals, value in entries if name and equals}
    drop_marked(variables, OF_RANKS if of_step else None)
    for name in _JOB_VARIABLES:
        variables.pop(name, None)
    user, home, shell = map(os.fsencode, (account.name, account.home, account.shell))
    defaults = {b"HOME": home, b"USER": user, b"LOGNAME": user, b"SHELL": shell}
    return (
        defaults | {b"PATH": _DEFAULT_PATH} | variables | {b"PWD": os.fsencode(restored(directory))}
    )


@lru_cache(maxsize=1)
def _templates(blob: bytes) -> Templates:
    try:
        return msgspec.json.decode(blob, type=Templates)
    except msgspec.DecodeError as error:
        raise LaunchFailure(f"The job's templates cannot be read: {error}.") from None


@lru_cache(maxsize=1)
def _local_time(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(seconds))


def _mask(cpus: tuple[int, ...]) -> str:
    return f"0x{sum(1 << cpu for cpu in set(cpus)):X}"


def split_evenly(total: int, parts: int) -> list[int]:
    """The first parts take the remainder."""
    return [total // parts + (place < total % parts) for place in range(parts)]


def _interpreter(script: bytes) -> tuple[str, ...]:
    """As the kernel reads a #! line. Naming the interpreter works where the spool is noexec."""
    line = script[:4096].partition(b"\n")[0]
    words = line[2:].strip().split(None, 1) if line.startswith(b"#!") else []
    return tuple(map(os.fsdecode, words)) or ("/bin/sh",)


class Context:
    """Works out, once for each part, its template fields, files and ranks."""

    def __init__(
        self, setup: Setup, work: Work, blobs: dict[str, bytes], account: Account, files: str
    ) -> None:
        launch, program = work.launch, work.launch.program
        self.setup, self.work, self.account, self._files = setup, work, account, files
        job_slices = launch.job_slices or launch.slices
        order = program.cyclic, program.rank_nodes
        self.layout = _layout(setup.node, launch.slices, job_slices, *order)
        if {program.script, program.environment, program.templates} - {"", *blobs}:
            raise LaunchFailure("The job's script or environment is no longer stored.")
        self._script = blobs[program.script] if program.script else None
        self._environment = blobs[program.environment] if program.environment else b""
        self.templates = (
            _templates(blobs[program.templates]) if program.templates else _NO_TEMPLATES
        )
        self.parallel = program.runs == "per-process" and self.layout.size > 1
        job, attempt, step = launch.part[0], ordinal(launch), launch.part[2]
        names = launch.name, launch.user, launch.partition, launch.queue
        now = int(time.time())
        self.fields: Fields = {
            **self.layout.fields,
            **of_job(job, launch.array_id, launch.index, *names, attempt, step),
            **of_terms(launch.project, launch.queue, launch.service_class),
            "unique": launch.unique,
            "started_at": now,
            "ends_at": None if launch.time is None else now + int(launch.time),
            "now": _local_time(now),
            "home": setup.home,
            "tmpdir": work.tmpdir,
            "script": None if self._script is None else f"{files}/.script",
            "files": files,
            "main_address": launch.main_address or None,
            "spare_port": 8000 + (job * 97 + step) % 12000,  # below those of MASTER_PORT
        }

        if program.items:
            if not launch.item:
                raise LaunchFailure("The task's item is no longer stored.")
            self.fields |= items.fields(launch.item)
        if program.core_size > 1 and program.runs == "once":
            self.fields |= of_cores(
                [(s.node, s.procs, s.cpus) for s in job_slices], program.core_size
            )
        if launch.part_sizes:
            self.fields |= of_parts(
                [(s.node, s.procs, s.cpus) for s in job_slices], launch.part_sizes
            )

    @property
    def needs_cgroup(self) -> bool:
        """An array's task without a limit goes without: a cgroup can cost more than it does."""
        setup, is_task = self.setup, self.work.launch.array_id is not None
        return bool(
            setup.cgroup and (self.layout.held.memory or not is_task or setup.guarded_files)
        )

    def files(self) -> dict[str, bytes]:
        """The contents of the files directory, by name."""
        contents = {".hosts": self.layout.hosts}
        if self._script is not None:
            contents[".script"] = self._script
        launch = self.work.launch
        if launch.program.pmix:  # a line for each node, with its ranks
            names, procs = zip(*((held.node, held.procs) for held in launch.slices), strict=True)
            order = launch.program.cyclic, launch.program.rank_nodes
            contents[".ranks"] = "".join(
                f"{name} {','.join(map(str, ranks_on(index, names, procs, *order)))}\n"
                for index, name in enumerate(names)
            ).encode()
        for name, line in self.templates.files.items():
            if not name or name.startswith(".") or "/" in name or "\0" in name or len(name) > 60:
                raise LaunchFailure(f"{name[:80]!r} cannot be the name of an extra file.")
            by_node = {held.node: held for held in launch.job_slices}
            rows = (
                self.fields | _node_fields(index, held, by_node.get(held.node, held))
                for index, held in enumerate(launch.slices)
            )
            lines = (templates.fill(line, row).removesuffix("\n") + "\n" for row in rows)
            contents[name] = "".join(lines).encode()
        return contents

    def ranks(self) -> list[Rank]:
        launch, held, pinned = self.work.launch, self.layout.held, self.work.cpus
        cards = held.gpus or (self.layout.job_held.gpus if launch.part[2] else ())
        threads = 1
        if launch.program.binding == "cores":
            threads = topology.threads_per_core(pinned)
            pinned = tuple(core[0] for core in topology.by_core(pinned))
        if launch.program.runs != "per-process":
            runs_here = launch.program.runs == "once" and self.layout.place == 0
            return [self._rank(0, held.cpus, pinned, cards)] if runs_here else []
        if launch.cpus == ALL_CPUS:
            counts = split_evenly(held.cpus, held.procs)
        else:
            counts = [launch.cpus] * held.procs
        # Ranks share the CPUs unless those are exactly theirs: an exclusive job has more.
        if sum(counts) > len(pinned):  # whole cores were booked for them
            counts = [max(1, count // threads) for count in counts]
        apart = sum(counts) == len(pinned) and not launch.program.shared_cpus
        ranks, start, pinning, chosen = [], 0, launch.program.pinning, None
        if pinning:
            pinned = pinned or tuple(sorted(os.sched_getaffinity(0)))
            chosen = binding.cpus_of_ranks(pinning, pinned, counts)
            masks = chosen or [pinned] * len(counts)
            self.fields["cpu_masks"] = ",".join(map(_mask, masks))
        for local, count in enumerate(counts):
            cpus = chosen[local] if chosen else pinned[start : start + count] if apart else pinned
            own = (
                visibility.share(cards, local, launch.gpus) if launch.gpus and held.gpus else cards
            )
            if pinning:
                own = binding.cards_of_rank(pinning, own, local, cpus, self.setup.card_domains)
                self.fields["cpu_mask"] = _mask(cpus)
            ranks.append(self._rank(local, count, cpus or pinned, own))
            if pinning and pinning.memory:
                ranks[-1] = ranks[-1]._replace(
                    domains=binding.domains_of_rank(pinning, local, cpus)
                )
            start += count
        return ranks

    def notice(self, cause: str, rank: Rank) -> bytes:
        fields = rank.fields | {"now": _local_time(int(time.time()))}
        text = templates.fill(self.templates.end_notices.get(cause, ""), fields)
        return (text.removesuffix("\n") + "\n").encode() if text else b""

    def _rank(
        self, local: int, count: int, cpus: tuple[int, ...], cards: tuple[tuple[int, int], ...]
    ) -> Rank:
        launch, program = self.work.launch, self.work.launch.program
        number = self.layout.ranks[local]
        visible = ",".join(visibility.labels(self.setup, cards)) if cards else ""
        fields = self.fields.copy()
        fields.update(rank=number, local_rank=local, cpus=count, gpus=visible or None)
        output, error = self._path(program.output, fields), self._path(program.error, fields)
        fields["output"] = output or None
        fields["error"] = error or (None if program.streams else output or None)
        variables = self._variables(number, local, count)
        if self.setup.cards:
            visibility.announce(variables, self.setup, cards, self.layout.job_held.gpus)
        for name, template in self.templates.variables.items():
            if (value := templates.fill_variable(template, fields)) is None:
                variables.pop(name.encode(), None)
            else:
                variables[name.encode()] = os.fsencode(restored(value))
        if self.templates.variables:
            mark(variables, (name.encode() for name in self.templates.variables))
        if self.templates.path:
            first = os.fsencode(templates.fill(self.templates.path, fields))
            if variables[b"PATH"].partition(b":")[0] != first:
                variables[b"PATH"] = first + b":" + variables[b"PATH"]
        command = launch.command
        if launch.item:
            values = {"index": str(launch.index)} | launch.item
            command = tuple([items.fill_word(word, values) for word in command])
        if self._script is not None:
            command = (
                *(program.interpreter or _interpreter(self._script)),
                f"{self._files}/.script",
                *command,
            )
        command = tuple(map(restored, command))
        if program.pmix and self.parallel:
            command = (*self._under_pmix(), *command)
        source, pid_variable = self._path(program.input, fields), self.templates.pid_variable
        return Rank(number, command, variables, source, output, error, cpus, fields, pid_variable)

    def _under_pmix(self) -> list[str]:
        part = "{}.{}.{}".format(*self.work.launch.part)
        arguments = (f"{self.work.tmpdir}/pmix.{part}", part, f"{self._files}/.ranks")
        return interpreter.command("headway.agent.pmix.launcher", *arguments)

    def _path(self, template: str, fields: Fields) -> str:
        if not template:
            return ""
        path = templates.fill(template, fields)
        directory = self.work.launch.program.directory
        return path if path.startswith("/") else f"{directory.rstrip('/')}/{path}"

    def _variables(self, number: int, local: int, count: int) -> dict[bytes, bytes]:
        launch, layout = self.work.launch, self.layout
        job, attempt, step = launch.part[0], ordinal(launch), launch.part[2]
        variables = inherited(
            self._environment, self.account, launch.program.directory, bool(step)
        ) | {
            **_constants(self.setup.home, self.setup.node, self._files),
            b"HEADWAY_JOB_ID": b"%d" % job,
            b"HEADWAY_ATTEMPT": b"%d" % attempt,
            b"HEADWAY_NODES": layout.nodes,
            b"HEADWAY_RANK": b"%d" % number,
            b"HEADWAY_SIZE": b"%d" % layout.size,
            b"HEADWAY_LOCAL_RANK": b"%d" % local,
            b"HEADWAY_CPUS": b"%d" % count,
            b"TMPDIR": os.fsencode(self.work.tmpdir),
        }
        if launch.array_id is not None:
            variables[b"HEADWAY_ARRAY_ID"] = b"%d" % launch.array_id
            variables[b"HEADWAY_TASK_INDEX"] = b"%d" % (launch.index or 0)
        if launch.item:
            given = {
                items.variable(name).encode(): os.fsencode(restored(value))
                for name, value in launch.item.items()
            }
            variables |= given
            mark(variables, given)
        if step:
            variables[b"HEADWAY_STEP"] = b"%d" % step
        if self.parallel:
            own = [name for name in OF_RANKS if name != b"MASTER_PORT" or name not in variables]
            # Below the ports that the kernel hands out, and apart for neighbouring jobs and steps.
            variables.setdefault(b"MASTER_PORT", b"%d" % (20000 + (job * 97 + step) % 12000))
            variables[b"MASTER_ADDR"] = (launch.main_address or launch.slices[0].node).encode()
            variables[b"RANK"] = variables[b"PMI_RANK"] = b"%d" % number
            variables[b"WORLD_SIZE"] = variables[b"PMI_SIZE"] = b"%d" % layout.size
            variables[b"LOCAL_RANK"] = b"%d" % local
            variables[b"LOCAL_WORLD_SIZE"] = b"%d" % layout.held.procs
            variables[b"PMI_FD"] = b"%d" % PMI_DESCRIPTOR
            mark(variables, own)
        return variables


@lru_cache(maxsize=1)
def _constants(home: str, node: str, files: str) -> dict[bytes, bytes]:
    return {
        b"HEADWAY_HOME": os.fsencode(home),
        b"HEADWAY_NODE": node.encode(),
        b"HEADWAY_HOSTFILE": os.fsencode(f"{files}/.hosts"),
        tree.MARK.encode(): os.path.basename(os.path.dirname(files)).encode(),
    }
