"""An attached client's input and output, and logs."""

import hashlib
import os

import psutil

from headway.model.jobs import Slice
from headway.protocol.streams import CHUNK_BYTES, Read, ReadFile, Resize, Write

ATTACHED = {"streams": True, "output": ""}


def test_output_can_be_read_after_the_end_and_again(node):
    part = node.run("echo out; echo err >/dev/stderr", **ATTACHED).part
    expected = {(0, 1): b"out\n", (0, 2): b"err\n"}
    assert node.read(part)[0] == expected
    output, offset = node.read(part)
    assert output == expected
    assert node.call(Read("n1", *part, offset)) == ({"end": True}, b"")
    assert node.call(Read("n1", *part, 0))[0]["error"]["code"] == "bad-offset"
    assert node.call(Read("n1", 99, 1, 0, 0)) == ({"end": False, "unknown": True}, b"")


def test_a_launch_failure_reaches_the_error_stream(node):
    ended = node.run("absent", **ATTACHED)
    assert node.read(ended.part)[0] == {(0, 2): f"headway: {ended.message}\n".encode()}


def test_a_ranks_launch_failure_is_named(node):
    ended = node.run("absent", slices=(Slice("n1", 2, 2),), **ATTACHED)
    assert (ended.how, ended.exit_code) == ("launch", 127)
    assert node.read(ended.part)[0][ended.rank, 2] == f"headway: {ended.message}\n".encode()


def test_unread_output_stalls_the_job_and_grows_nobody(rig, node):
    part = node.launch("echo $PPID > pid; head -c 100M /dev/zero; touch done", **ATTACHED)
    processes = [psutil.Process(int(rig.text("pid"))), psutil.Process(node.process.pid)]
    node.run("sleep 0.3")
    assert not (rig.work / "done").exists()

    before, offset, result = [each.memory_info().rss for each in processes], 0, {"end": False}
    while not result["end"]:
        result, data = node.call(Read("n1", *part, offset))
        assert len(data) <= CHUNK_BYTES
        offset += len(data)
    assert offset > 100 << 20
    for process, size in zip(processes, before, strict=True):
        assert process.memory_info().rss - size < 15 << 20


def test_input_reaches_every_rank_once_though_requests_repeat(node):
    part = node.launch("sha256sum", slices=(Slice("n1", 2, 2),), **ATTACHED)
    data, offset = os.urandom(3 * CHUNK_BYTES + 5), 0
    while offset < len(data):
        piece = data[offset : offset + CHUNK_BYTES]
        request = Write("n1", *part, offset, offset + len(piece) == len(data))
        node.call(request, piece)
        offset = node.call(request, piece)[0]["offset"]
    digest = f"{hashlib.sha256(data).hexdigest()}  -\n".encode()
    assert node.read(part)[0] == {(0, 1): digest, (1, 1): digest}
    assert node.call(Write("n1", *part, offset), b"late")[0]["closed"]


def test_input_for_one_rank(node):
    part = node.launch("cat", slices=(Slice("n1", 2, 2),), input_rank=1, **ATTACHED)
    node.call(Write("n1", *part, 0, True), b"yours")
    assert node.read(part)[0] == {(1, 1): b"yours"}


def test_streams_survive_the_agent(rig, node):
    part = node.launch("cat", **ATTACHED)
    node.call(Write("n1", *part, 0), b"one ")
    _, offset = node.read(part, until=b"one ")
    node.kill()
    node.start()
    node.call(Write("n1", *part, 4, True), b"two")
    node.ended(part)
    node.kill()
    node.start()
    assert node.read(part, offset)[0] == {(0, 1): b"two"}


def test_a_slow_supervisors_output_is_not_taken_for_gone(rig, node):
    part = node.run("echo $PPID > pid; echo late", **ATTACHED).part
    supervisor = psutil.Process(int(rig.text("pid")))
    supervisor.suspend()
    node.kill()
    assert node.start().call(Read("n1", *part, 0))[0]["error"]["kind"] == "Unreachable"
    supervisor.resume()
    assert node.read(part)[0] == {(0, 1): b"late\n"}


def test_a_terminal(node):
    script = "stty size < /dev/tty; read line; stty size; trap 'exit 9' INT; echo ready; read line"
    part = node.launch(script, terminal=(24, 80), **ATTACHED)
    _, offset = node.read(part, until=b"24 80\r\n")
    node.call(Resize("n1", *part, 50, 132))
    node.call(Write("n1", *part, 0), b"hi\r")
    output, _ = node.read(part, offset, until=b"ready\r\n")
    assert output == {(0, 1): b"hi\r\n50 132\r\nready\r\n"}
    node.call(Write("n1", *part, 3), b"\x03")
    assert node.ended(part).exit_code == 9


def test_logs(rig, node):
    def read(name, offset=0):
        return node.call(ReadFile("n1", 1, 1, 0, str(rig.work / name), offset))

    (rig.work / "log").write_bytes(b"x" * CHUNK_BYTES + b"tail")
    os.mkfifo(rig.work / "fifo")
    size = {"size": CHUNK_BYTES + 4, "inode": (rig.work / "log").stat().st_ino}
    size["disk"] = read("log")[0]["disk"]
    assert read("log") == (size, b"x" * CHUNK_BYTES)
    assert read("log", -4) == read("log", CHUNK_BYTES) == (size, b"tail")
    assert read("log", 2**62) == (size, b"")
    assert read("absent")[0]["error"]["kind"] == "NotFound"
    assert read("fifo")[0]["error"]["code"] == "not-a-file"
    assert node.call({"op": "dance"})[0]["error"]["kind"] == "Invalid"
