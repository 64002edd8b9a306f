"""What to ask of Apptainer, Podman and Docker."""

import os
import re
import resource
from typing import NamedTuple

Mount = tuple[str, str, bool]  # outside, inside, and whether it is read-only

# These describe the node's programs, and not the image's.
_OF_THE_HOST = ("PATH", "LD_LIBRARY_PATH", "LD_PRELOAD", "HOSTNAME", "SHELL")
_LIMITS = {"nofile": resource.RLIMIT_NOFILE, "nproc": resource.RLIMIT_NPROC}
_LIMITS |= {"memlock": resource.RLIMIT_MEMLOCK, "stack": resource.RLIMIT_STACK}
_DEVICES = {"amd": ("/dev/kfd", "/dev/dri"), "intel": ("/dev/dri",)}


class Container(NamedTuple):
    """One rank's."""

    name: str
    directory: str
    mounts: list[Mount]
    variables: list[str]  # their names; the runtime has the values in its environment
    gpu_vendor: str  # empty if it has no GPU
    cards: list[str]  # the job's on this node
    memory: int
    has_terminal: bool = False
    has_pmi: bool = False


def _volumes(flag: str, container: Container) -> list[str]:
    return [f"{flag}={out}:{inside}{':ro' * ro}" for out, inside, ro in container.mounts]


def apptainer(container: Container) -> list[str]:
    """It stays in the job's processes, cgroup and environment, so little needs saying."""
    gpus = {"nvidia": ["--nv"], "amd": ["--rocm"]}.get(container.gpu_vendor, [])
    volumes = _volumes("--bind", container)
    return [
        "--quiet",
        "exec",
        "--no-privs",
        "--no-eval",
        f"--pwd={container.directory}",
        *gpus,
        *volumes,
    ]


def _limits() -> dict[str, tuple[int, ...]]:
    """Podman lowers its own limit on processes to what the kernel has ids for."""
    limits: dict[str, tuple[int, ...]] = {k: resource.getrlimit(v) for k, v in _LIMITS.items()}
    with open("/proc/sys/kernel/pid_max") as file:
        most = int(file.read())
    limits["nproc"] = tuple(each if 0 <= each < most else most for each in limits["nproc"])
    return limits


def _of_both(container: Container) -> list[str]:
    """Podman's and Docker's."""
    names = (each for each in container.variables if each not in _OF_THE_HOST)
    words = ["run", "--rm", "--interactive", "--init", "--pull=never", "--entrypoint="]
    words += [f"--name={container.name}", f"--workdir={container.directory}"]
    words += [f"--user={os.getuid()}:{os.getgid()}", "--cap-drop=all"]
    words += ["--security-opt=no-new-privileges", "--network=host", "--ipc=host"]
    words += ["--log-driver=none", *["--tty"] * container.has_terminal]
    words += [f"--ulimit={name}={soft}:{hard}" for name, (soft, hard) in _limits().items()]
    words += [f"--device={each}" for each in _DEVICES.get(container.gpu_vendor, ())]
    words += [f"--env={each}" for each in names if re.fullmatch(r"\w+", each, re.ASCII)]
    return words + _volumes("--volume", container)


def podman(container: Container) -> list[str]:
    """Without cgroups of its own, it stays in the job's."""
    words = [*_of_both(container), "--cgroups=disabled"]
    words += ["--userns=keep-id", "--group-add=keep-groups"] if os.getuid() else []
    words += ["--device=nvidia.com/gpu=all"] * (container.gpu_vendor == "nvidia")
    return words + ["--preserve-fds=1"] * container.has_pmi


def docker(container: Container) -> list[str]:
    """Its daemon starts the container outside the job, so it is told the job's limits."""
    words = []
    if container.gpu_vendor == "nvidia":  # they are then the only cards, and numbered afresh
        others = [each for each in container.variables if each != "CUDA_VISIBLE_DEVICES"]
        container = container._replace(variables=others)
        words.append(f'--gpus="device={",".join(container.cards)}"')
    if container.memory:
        words += [f"--memory={container.memory}", f"--memory-swap={container.memory}"]
    words.append(f"--cpuset-cpus={','.join(map(str, sorted(os.sched_getaffinity(0))))}")
    return [*_of_both(container), *words, *(f"--group-add={each}" for each in os.getgroups())]


WORDS = {"apptainer": apptainer, "podman": podman, "docker": docker}
