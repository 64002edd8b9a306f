"""In a rank's process, as the user: fetch the image, and give the command that runs in it."""

import fcntl
import os
import zlib
from collections.abc import Sequence

from headway.agent import linux
from headway.agent.containers.runtimes import WORDS, Container, Mount
from headway.agent.hardware import visibility
from headway.agent.hooks import SYSTEM_PATH
from headway.agent.supervisor.context import Context, Rank
from headway.agent.supervisor.failure import LaunchFailure
from headway.model.text import printable, restored
from headway.protocol.link import Runtime

_FILE_ENDINGS = (".sif", ".sqsh", ".squashfs", ".img")
_PULL_FAILED = 125  # as Podman and Docker have it
_LAST_BYTES = 600

Environment = dict[bytes, bytes]


def enter(context: Context, rank: Rank) -> Rank:
    work, setup, layout = context.work, context.setup, context.layout
    program, runtime = work.launch.program, work.launch.runtime
    if runtime is None:
        raise LaunchFailure("The cluster no longer has a container runtime.", _PULL_FAILED)
    command, environment = _command(runtime, rank.environment)
    directory = os.getcwd()
    container = Container(
        _name(context, rank),
        directory,
        _mounts(context, directory),
        [os.fsdecode(name) for name in environment],
        setup.gpu_vendor if layout.held.gpus else "",
        visibility.labels(setup, layout.held.gpus),
        layout.held.memory,
        os.isatty(0),
        b"PMI_FD" in environment,
    )
    fetch = _as_file if runtime.name == "apptainer" else _into_storage
    image = fetch(command, environment, restored(program.image), work.tmpdir)
    words = *command, *WORDS[runtime.name](container), *runtime.options, image, *rank.command
    return rank._replace(command=words, environment=environment)


def remove(context: Context, ranks: Sequence[Rank]) -> None:
    """A runtime that was killed could not. Docker's container would even run on."""
    runtime = context.work.launch.runtime
    if runtime and ranks:
        command, environment = _command(runtime, ranks[0].environment)
        now = ["--time=0"] if runtime.name == "podman" else []
        _run([*command, "rm", "--force", *now, *(_name(context, r) for r in ranks)], environment)


def stands_between(runtime: Runtime | None) -> bool:
    """Whether it has processes and records of its own while the container runs."""
    return runtime is not None and runtime.name != "apptainer"


def _name(context: Context, rank: Rank) -> str:
    numbers = *context.work.launch.part, rank.number, zlib.crc32(os.fsencode(context.setup.home))
    return "-".join(map(str, ("headway", *numbers)))


def _command(runtime: Runtime, environment: Environment) -> tuple[list[str], Environment]:
    """The runtime finds its helpers beside itself and on the system's PATH, not on the user's."""
    program, *options = runtime.command or (runtime.name,)
    places = [os.path.dirname(program)] if "/" in program else []
    path = ":".join([*places, SYSTEM_PATH])
    found = (os.path.join(each, os.path.basename(program)) for each in places or path.split(":"))
    if not (executable := next((each for each in found if os.access(each, os.X_OK)), "")):
        raise LaunchFailure(f"This node lacks the container runtime {program}.", _PULL_FAILED)
    return [executable, *options], environment | {b"PATH": os.fsencode(path)}


def _mounts(context: Context, directory: str) -> list[Mount]:
    """The home holds the job's script and the cluster's socket."""
    home, tmpdir = context.setup.home, context.work.tmpdir
    usual = [(home, home, True), (tmpdir, tmpdir, False), (directory, directory, False)]
    asked = [(restored(a), restored(b), ro) for a, b, ro in context.work.launch.program.mounts]
    mounts = {inside: (out, inside, ro) for out, inside, ro in (*usual, *asked) if inside != "/"}
    for outside, inside, _ in mounts.values():
        try:
            os.stat(outside)  # as the user; Docker's daemon would reach it as root, or create it
            problem = "it has a colon or a comma" if {":", ","} & {*outside, *inside} else ""
        except OSError as error:
            problem = error.strerror or "it cannot be reached"
        if problem:
            raise LaunchFailure(f"Cannot mount {printable(outside[:1000])}: {problem}.", 1, "mount")
    return list(mounts.values())


def _as_file(command: list[str], environment: Environment, image: str, tmpdir: str) -> str:
    """The job's ranks and steps on a node share one copy of what is pulled."""
    is_path = image.startswith(("/", ".")) or image.endswith(_FILE_ENDINGS) or os.path.exists(image)
    if is_path and "://" not in image:
        if not os.access(image, os.R_OK):
            said = "Permission denied" if os.path.exists(image) else "No such file or directory"
            raise LaunchFailure(
                f"Cannot read the image {printable(image)}: {said}.", _PULL_FAILED, "image"
            )
        return os.path.abspath(image)
    has_scheme = "://" in image or image.partition(":")[0].endswith(("-archive", "-daemon", "oci"))
    file = f"{tmpdir}/image-{zlib.crc32(os.fsencode(image)):08x}.sif"
    with open(f"{file}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not os.path.exists(file):
            source = image if has_scheme else f"docker://{image}"
            _pull(
                [*command, "--quiet", "pull", "--force", f"{file}.part", source], environment, image
            )
            os.rename(f"{file}.part", file)
    return file


def _into_storage(command: list[str], environment: Environment, image: str, tmpdir: str) -> str:
    image = image.removeprefix("docker://")
    if _run([*command, "image", "inspect", image], environment) is not None:
        _pull([*command, "pull", "--quiet", image], environment, image)
    return image


def _pull(words: list[str], environment: Environment, image: str) -> None:
    if (said := _run(words, environment)) is not None:
        message = f"Cannot pull the image {printable(image[:200])}: {said}"
        raise LaunchFailure(message, _PULL_FAILED, "image")


def _run(words: list[str], environment: Environment) -> str | None:
    """Its last line, if it fails."""
    output = linux.memory_file()
    actions = [(os.POSIX_SPAWN_DUP2, output, 1), (os.POSIX_SPAWN_DUP2, output, 2)]
    nothing = (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)
    pid = os.posix_spawn(words[0], words, environment, file_actions=[*actions, nothing])
    status = os.waitpid(pid, 0)[1]
    tail = os.pread(output, _LAST_BYTES, max(0, os.fstat(output).st_size - _LAST_BYTES))
    os.close(output)
    lines = tail.decode(errors="replace").strip().splitlines() or ["the runtime gave no reason."]
    return printable(lines[-1]) if status else None
