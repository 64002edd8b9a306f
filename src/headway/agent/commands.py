"""The site's commands that the agent itself runs, and the chores after a lost supervisor."""

import asyncio
import os
import signal
import subprocess

from headway.agent import hooks, spool, tree
from headway.agent.cgroups import Group
from headway.agent.forks import Forks
from headway.agent.messages import RemoveTree, Setup


async def run_hook(name: str, command: str, environment: dict[str, str], timeout: float) -> str:
    """Why it failed, or nothing."""
    with open(os.memfd_create(name), "r+b") as output:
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
            tree.send([-process.pid], signal.SIGKILL)
        return hooks.verdict(name, code, output.fileno(), timeout)


async def clear_away(directory: str, contents: spool.Contents, setup: Setup, forks: Forks) -> str:
    """Do what a dead supervisor left undone. Returns the fault of the node's, if there is one."""
    work, fault = contents.running, ""
    assert work
    if setup.cgroup:
        group = Group(setup.cgroup, work.launch.part)
        while group.populated():
            group.kill()
            await asyncio.sleep(0.05)
        group.remove()
    # The nursery has killed them already, unless it was killed too.
    known = set(contents.processes)
    while await asyncio.to_thread(tree.kill_marked, os.path.basename(directory), known):
        await asyncio.sleep(0.05)
    if not work.launch.part[2]:
        if setup.epilog:
            variables = hooks.environment(setup, work)
            fault = await run_hook("epilog", setup.epilog, variables, setup.hook_timeout)
        user = work.launch.user if setup.shared else None
        await forks.errand(RemoveTree(user, work.tmpdir), setup.hook_timeout)
    return fault
