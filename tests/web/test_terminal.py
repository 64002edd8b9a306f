"""`top` and shell completion."""

import asyncio
import os
import pty
import select
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from headway.cli.cluster.top_screens import Top
from tests.harness import PATIENCE


def test_top_shows_jobs_as_text_and_acts_on_the_chosen_one(site):
    talk = (
        r"echo first line; printf '\r%d of 9000 [#######]' $(seq 9000); echo RuntimeError; echo x"
    )
    running = site.running(talk, name="[red]x[/]\x1b[2J", cpus=3, on="n1")
    waiting = site.sh("true", name="later", begin="+1h")

    async def use(app):
        async def shows(*texts):
            deadline = time.monotonic() + PATIENCE
            while True:
                screen = "\n".join(strip.text for strip in app.screen._compositor.render_strips())
                if all(text in screen for text in texts):
                    return
                assert time.monotonic() < deadline, screen
                await asyncio.sleep(0.1)

        async with app.run_test(size=(110, 45), notifications=True) as pilot:
            await shows("1 running, 1 pending", "3 of 8", r"[red]x[/]\x1b[2J", "later")
            await pilot.press("h")
            await shows(f"Job {running.id}")  # a running job cannot be held, and it says so
            await pilot.press("enter")
            await shows("Directory", "Log", "first line", "9000 of 9000 [#######]RuntimeError")
            await pilot.press("escape", "down", "h")
            await shows("held")
            await pilot.press("c")
            await shows(f"Cancel job {waiting.id}?")
            await pilot.press("n", "r")
            await shows("begin")
            await pilot.press("c")
            await shows(f"Cancel job {waiting.id}?")
            await pilot.press("y")
            await shows("1 running, 0 pending")
            await pilot.press("2")
            await shows("n1", "3/4")
            await pilot.press("enter")
            await shows("mem_total")
            await pilot.press("escape", "3")
            await shows("FAIR SHARE", "3 CPUs")

    # In a thread of its own, because Playwright may be keeping a loop in this one.
    with ThreadPoolExecutor() as pool:
        pool.submit(asyncio.run, use(Top(site.wire, {}))).result()
    assert (running.info().state, waiting.info().state) == ("running", "cancelled")


def test_top_runs_in_a_terminal_and_nowhere_else(site):
    assert "needs a terminal" in site.refusal("top")
    site.sh("true", name="on-screen", hold=True)
    ours, theirs = pty.openpty()
    with site.start("top", stdin=theirs, stdout=theirs, stderr=theirs) as top:
        try:
            seen = b""
            while b"on-screen" not in seen:
                assert select.select([ours], [], [], PATIENCE)[0], seen
                seen += os.read(ours, 65536)
            os.write(ours, b"q")
            while top.poll() is None:
                if select.select([ours], [], [], 0.1)[0]:
                    os.read(ours, 65536)
            assert top.returncode == 0
        finally:
            top.kill()
            os.close(ours)
            os.close(theirs)


def offers(site, *lines):
    """What a real bash offers at the end of each line."""
    script = """
        eval "$(headway completion bash)"
        for line; do
            read -ra COMP_WORDS <<< "$line^"; COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
            COMP_WORDS[-1]=${COMP_WORDS[-1]%^}; COMPREPLY=()
            _headway_completion headway; echo "${COMPREPLY[*]}"
        done"""
    command = ["bash", "-c", script, "-", *lines]
    done = subprocess.run(command, env=site.env, capture_output=True, text=True, check=True)
    assert done.stderr == ""
    return done.stdout.splitlines()


def test_bash_completes_commands_options_jobs_and_nodes(site):
    site.configure("[queues.physics]")
    job = site.sh("true", hold=True, name="two\nlines")
    expected = {
        "headway canc": "cancel",
        "headway submit --memo": "--memory",
        "headway submit --queue ph": "physics",
        "headway cancel ": str(job.id),
        "headway node drain ": "n1 n2",
    }
    assert offers(site, *expected) == list(expected.values())


def test_completion_is_silent_without_a_cluster_and_starts_none(new_site):
    site = new_site()
    assert offers(site, "headway show ") == [""]
    assert not os.path.exists(site.home.path)
    assert "bash, zsh or fish" in site.refusal("completion", env={"SHELL": "/bin/dash"}, code=2)
