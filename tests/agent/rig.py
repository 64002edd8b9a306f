"""Real agents under a controller that does only what a test tells it to."""

import contextlib
import hashlib
import itertools
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import msgspec
import psutil
import zmq

from headway.agent import identity
from headway.model.jobs import Program, Slice
from headway.protocol import link, local, streams
from headway.protocol.home import Home

ME = local.user_name(os.geteuid())
DEADLINE_SECONDS = int(os.environ.get("HEADWAY_TEST_DEADLINE", 30))  # more for an emulated CPU


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Node:
    def __init__(self, rig, name, environment, **fields):
        self.rig, self.name, self.environment = rig, name, environment
        self.directory = Path(rig.home.node(name))
        public, secret = identity.new_keys()
        fields = {"user": ME, "cpus": 4, "gpus": 0, "controllers": (rig.endpoint,), **fields}
        node = identity.Identity(name, secret, public, rig.public, **fields)
        identity.save(str(self.directory), node)
        self.process = self.route = self.call_route = self.session = self.hello = None
        self.reports, self.sent = [], 0

    def start(self, module="headway.agent", prefix=(), wait=True):
        self.hello = self.call_route = None
        self.rig.starting = self
        self.process = subprocess.Popen(
            [*prefix, sys.executable, "-m", module, self.rig.home.path, self.name],
            env={
                **os.environ,
                "TMPDIR": str(self.rig.tmp),
                "HEADWAY_HOME": self.rig.home.path,
                **self.environment,
            },
        )
        if wait:
            self.await_hello()
        return self

    def await_hello(self):
        self.hello = None
        return self.rig.until(lambda: self.call_route and self.hello)

    def kill(self, number=signal.SIGKILL):
        self.process.send_signal(number)
        return self.process.wait(DEADLINE_SECONDS)

    def send(self, *orders, epoch=1):
        down = link.Down(self.session, self.sent, epoch, orders, self.rig.blobs)
        self.sent += 1
        self.rig.send(self.route, down)

    def launch(self, *command, **fields):
        launch = self.rig.order(*command, **{"slices": (Slice(self.name, 1, 1),), **fields})
        self.send(launch)
        return launch.part

    def run(self, *command, **fields):
        return self.ended(self.launch(*command, **fields))

    def in_one_slot(self, *texts, **fields):
        """Tasks that follow each other, as prefetched ones do. Gives their parts."""
        how = {"slices": (Slice(self.name, 1, 1),), "slot": 1, **fields}
        orders = [self.rig.order("sh", "-c", text, **how) for text in (*texts, "true")]
        self.send(*orders)
        return [order.part for order in orders[:-1]]

    def seen(self, kind):
        return [report for report in self.reports if isinstance(report, kind)]

    def ended(self, part):
        return self.rig.until(lambda: [e for e in self.seen(link.Ended) if e.part == part])[0]

    def call(self, request, data=b"", user=ME):
        number = next(self.rig.numbers)
        header = msgspec.json.encode({"seq": number, "request": request})
        self.rig.send(self.call_route, link.Call(number, user, header, data))
        answer = self.rig.until(lambda: self.rig.answers.pop(number, None))
        reply = json.loads(answer.header)
        assert reply["seq"] == number
        return reply.get("result", reply), answer.data

    def read(self, part, offset=0, until=None):
        """Output by (rank, stream), to the end or to the bytes `until`; and the next offset."""
        output, deadline = {}, time.monotonic() + DEADLINE_SECONDS
        while time.monotonic() < deadline:
            result, data = self.call(streams.Read(self.name, *part, offset))
            offset += len(data)
            while data:
                rank, stream, size = streams.RECORD.unpack_from(data)
                piece, data = data[9 : 9 + size], data[9 + size :]
                output[rank, stream] = output.get((rank, stream), b"") + piece
            if result["end"] or (until and until in b"".join(output.values())):
                return output, offset
        raise TimeoutError(output)


class Rig:
    def __init__(self, root, endpoint=None):
        self.work, self.tmp = root / "work", root / "tmp"
        self.work.mkdir()
        self.tmp.mkdir()
        self.home = Home(root / "home")
        self.public, self._secret = identity.new_keys()
        self.endpoint = endpoint or f"ipc://@headway-test-{os.urandom(8).hex()}"
        self.config = link.Configure(heartbeat=0.2)
        self.lease, self.renewing, self.fencing = None, True, True
        self.blobs, self.answers, self.relays, self.nodes = {}, {}, [], []
        self.numbers = itertools.count(1)
        self.starting = None
        self._fences, self._sizes = {}, {}
        self.listen()

    def listen(self):
        self.context = zmq.Context()
        self.socket = self.context.socket(zmq.ROUTER)
        self.socket.curve_server = True
        self.socket.curve_secretkey = self._secret.encode()
        self.socket.bind(self.endpoint)

    def hang_up(self):
        self.context.destroy(linger=0)
        for node in self.nodes:
            node.route = node.call_route = None

    def node(self, name="n1", environment=None, **fields):
        self.nodes.append(Node(self, name, environment or {}, **fields))
        return self.nodes[-1]

    def blob(self, content):
        digest = hashlib.sha256(content).hexdigest()
        self.blobs[digest] = content
        return digest

    def order(self, *command, **fields):
        """A launch. One word of command is a shell's; fields are the launch's or its program's."""
        if len(command) == 1 and " " in command[0]:
            command = ("sh", "-c", command[0])
        program = {"directory": str(self.work), "output": "{own_id}.out", "grace": 0.3}
        program |= {name: fields.pop(name) for name in Program.__struct_fields__ if name in fields}
        if isinstance(program.get("environment"), dict):
            entries = (f"{name}={value}" for name, value in program["environment"].items())
            program["environment"] = self.blob("\0".join(entries).encode())
        if "script" in program:
            program["script"] = self.blob(program["script"])
        if "templates" in program:
            program["templates"] = self.blob(msgspec.json.encode(program["templates"]))
        fields = {"part": (next(self.numbers), 1, 0), "user": ME, "name": "job", "cpus": 1} | fields
        self._sizes[fields["part"]] = len(fields["slices"])
        return link.Launch(command=command, program=Program(**program), **fields)

    def send(self, route, message):
        self.socket.send_multipart([route, msgspec.msgpack.encode(message)])

    def text(self, name):
        """A file of whole lines in the working directory, once it is there."""
        path = self.work / (name if isinstance(name, str) else f"{name[0]}.out")
        self.until(lambda: path.exists() and path.read_text().endswith("\n"))
        return path.read_text()

    def until(self, condition):
        deadline = time.monotonic() + DEADLINE_SECONDS
        while not (found := condition()):
            assert time.monotonic() < deadline, "waited in vain"
            if self.socket.closed:
                time.sleep(0.01)
            elif self.socket.poll(10):
                route, data = self.socket.recv_multipart()
                self._handle(route, msgspec.msgpack.decode(data, type=link.ToController))
        return found

    def _handle(self, route, message):
        if isinstance(message, link.Attach):
            if all(node.call_route != route for node in self.nodes):
                self.starting.call_route = route
        elif isinstance(message, link.Answer):
            self.answers[message.call] = message
        elif isinstance(message, link.Up):
            node = next((node for node in self.nodes if node.route == route), self.starting)
            for report in message.reports:
                if isinstance(report, link.Hello):
                    node.route, node.session, node.sent = route, message.session, 0
                    node.hello, node.reports = report, []
                    node.send(self.config, link.Renewed(report.sent_at, self.lease))
                elif message.session == node.session:
                    self._note(node, report)
        else:
            self.relays.append((route, message))

    def _note(self, node, report):
        node.reports.append(report)
        if isinstance(report, link.Heartbeat) and self.renewing:
            node.send(link.Renewed(report.sent_at, self.lease))
        if isinstance(report, link.Fence) and self.fencing:
            reached = self._fences.setdefault((report.part, report.number), {})
            reached[node] = report.entries
            if len(reached) == self._sizes[report.part]:
                entries = {key: value for each in reached.values() for key, value in each.items()}
                for each in reached:
                    each.send(link.Fenced(report.part, report.number, entries))

    def processes(self):
        """Whatever our agents started, wherever it has been reparented to."""
        found = []
        for process in psutil.process_iter(["environ", "status"]):
            home = (process.info["environ"] or {}).get("HEADWAY_HOME")
            if home == self.home.path and process.info["status"] != "zombie":
                found.append(process)
        return found

    def close(self):
        self.hang_up()
        while found := self.processes():
            for process in found:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
        for node in self.nodes:
            if node.process:
                node.process.wait()
