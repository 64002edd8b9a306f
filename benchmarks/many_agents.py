"""A thousand agents on the real transport, under load and through a kill of the controller.

Each has the real session and sockets. Only the running of jobs is faked, by a timer.
"""

import asyncio
import logging
import multiprocessing
import os
import resource
import sys
import time

import rig

from headway.agent import identity
from headway.agent.link.dialer import Dialer
from headway.agent.link.session import Announce, Redial, Session, Start
from headway.model.nodes import Hardware
from headway.protocol import link

AGENTS = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
PER_PROCESS = 250
CPUS = 4
TASK_SECONDS = 5
TASKS = AGENTS * CPUS * 8


class FakeAgent:
    def __init__(self, node, started):
        self.started = started
        self.loop = asyncio.get_running_loop()
        self.session = Session(os.urandom(6).hex(), node.name, Hardware(CPUS, 1 << 34))
        self.dialer = Dialer(node, self.on_up, self.session.disconnected, self.on_message)
        self.timer = self.loop.call_later(0, self.act, [])

    def on_up(self):
        self.act(self.session.connected(time.monotonic()))

    def on_message(self, message):
        self.act(self.session.receive(message, time.monotonic()))

    def on_timer(self):
        self.act(self.session.tick(time.monotonic()))

    def on_end(self, part):
        self.act(self.session.ended(link.Ended(part, exit_code=0)))

    def act(self, actions):
        for action in actions:
            if isinstance(action, Start):
                with self.started.get_lock():
                    self.started.value += 1
                self.loop.call_later(TASK_SECONDS, self.on_end, action.launch.part)
            elif isinstance(action, Announce):
                self.dialer.send(link.Attach())
            elif isinstance(action, Redial):
                self.dialer.redial("has fallen silent")
        if batch := self.session.flush():
            self.dialer.send(batch)
        self.timer.cancel()
        self.timer = self.loop.call_later(
            min(60, self.session.wake_at - time.monotonic()), self.on_timer
        )


def host(nodes, started):
    async def serve():
        agents = [FakeAgent(node, started) for node in nodes]
        await asyncio.sleep(3600, agents)

    logging.disable(logging.WARNING)
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    asyncio.run(serve())


def make_nodes(site):
    endpoints = tuple(site.wire.ask("status")["listen"])
    for number in range(AGENTS):
        public, secret = identity.new_keys()
        size = {"cpus": CPUS, "memory": 1 << 34, "gpus": 0}
        told = site.wire.ask("add-local-node", name=f"n{number}", key=public, **size)
        yield identity.Identity(
            f"n{number}", secret, public, told["controller_key"], endpoints, None
        )


def until_all_are_up(site):
    deadline = time.monotonic() + 120
    while any(node.state != "up" for node in site.api.nodes()):
        assert time.monotonic() < deadline, "some agents stayed away"
        time.sleep(0.2)


def main():
    rig.heading()
    with rig.cluster("--nodes", 0, "--listen", "127.0.0.1:0") as site:
        nodes, started = list(make_nodes(site)), multiprocessing.Value("q", 0)
        hosts = [
            multiprocessing.Process(
                target=host, args=(nodes[n : n + PER_PROCESS], started), daemon=True
            )
            for n in range(0, AGENTS, PER_PROCESS)
        ]
        for each in hosts:
            each.start()
        until_all_are_up(site)
        job = site.api.submit(["true"], array=f"1-{TASKS}")
        while job.info().tasks.get("completed", 0) < TASKS // 3:
            time.sleep(0.5)
        site.controller().kill()
        back = rig.seconds(lambda: (site.command("up"), until_all_are_up(site)))
        ended = job.wait(timeout=600)
        up = sum(node.state == "up" for node in site.api.nodes())
        dropped = (site.folder / site.home.controller / "log").read_text().count("is unreachable")
        for each in hosts:
            each.kill()
    figures = (
        f"{up:,} up, {dropped} timed out; all back {back:.1f} s after kill -9; "
        f"{started.value:,} starts for {TASKS:,} tasks"
    )
    sound = up == AGENTS and not dropped and started.value == ended.tasks["completed"] == TASKS
    rig.row(f"{AGENTS:,} agents", figures, "all stay up", sound)


if __name__ == "__main__":
    main()
