"""What the agent does itself: checking the node's health, and clearing up after a supervisor."""

import asyncio
import os
import subprocess

from headway.agent import hooks, linux, tree
from headway.agent.cgroups import Group
from headway.agent.messages import RemoveTree, Setup, Work
from headway.agent.supervisors.fork_client import ForkClient
from headway.protocol import link


async def run_hook(name: str, command: str, environment: dict[str, str], timeout: float) -> str:
    """Why it failed, or nothing."""
    with open(linux.memory_file(), "r+b") as output:
        try:
            process = await asyncio.create_subprocess_shell(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=environment,
                cwd="/",
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            return f"The {name} could not be started: {error}."
        code = None
        try:
            code = await asyncio.wait_for(process.wait(), timeout)
        except TimeoutError:
            pass
        finally:
            tree.kill_group(process.pid)
        return hooks.verdict(name, code, output.fileno(), timeout)


def temporary_directory(shared: bool) -> str:
    """Where jobs' TMPDIRs are made: in the agent's own, if that is of use to them."""
    path = os.environ.get("TMPDIR", "")
    usable = os.path.isabs(path) and os.path.isdir(path) and os.access(path, os.W_OK)
    return path.rstrip("/") if usable and (not shared or os.stat(path).st_mode & 1) else "/tmp"


def try_directory(path: str) -> str:
    """Why no TMPDIR can be made in `path`, or nothing."""
    trial = f"{path}/headway-{os.urandom(5).hex()}"
    try:
        os.mkdir(trial, 0o700)
        os.rmdir(trial)
    except OSError as error:
        return f"Cannot create a directory in {path}: {error.strerror}."
    return ""


async def kill_remains(
    supervisor: str, work: Work, known: set[tuple[int, int]], setup: Setup
) -> None:
    """The fork server has killed a dead supervisor's processes, unless it was killed too."""
    if setup.cgroup:
        group = Group(setup.cgroup, work.launch.part)
        while group.populated():
            group.kill()
            await asyncio.sleep(0.05)
        group.remove()
    while await asyncio.to_thread(tree.kill_marked, os.path.basename(supervisor), known):
        await asyncio.sleep(0.05)


async def clear_away(work: Work, setup: Setup, forks: ForkClient) -> str:
    """Do what a dead supervisor left undone. Returns the fault of the node's, if there is one."""
    fault = ""
    if not work.launch.part[2]:
        if setup.epilog:
            variables = hooks.environment(setup, work, link.Ended(work.launch.part, "lost"))
            fault = await run_hook("epilog", setup.epilog, variables, setup.hook_timeout)
        user = work.launch.user if setup.shared else None
        await forks.errand(RemoveTree(user, work.tmpdir), setup.hook_timeout)
    return fault
