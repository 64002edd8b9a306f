"""Finding descendants, also on a kernel that does not list a process's children."""

import os
import signal
import subprocess
import sys
import tempfile

import pytest

from headway.agent import tree
from tests.harness import needs_root


@pytest.mark.parametrize("listed", [False, tree._LISTS_CHILDREN])
def test_descendants(monkeypatch, tmp_path, listed):
    monkeypatch.setattr(tree, "_LISTS_CHILDREN", listed)
    odd = tmp_path / "a) 1 (b"  # a name that looks like more fields of /proc/PID/stat
    odd.symlink_to("/bin/sh")
    script = f"'{odd}' -c 'sleep 60 & echo $$ $!; wait' & wait"
    with subprocess.Popen(script, shell=True, stdout=subprocess.PIPE, process_group=0) as top:
        try:
            child, grandchild = map(int, top.stdout.readline().split())
            assert [process.pid for process in tree.descendants([top.pid])] == [child, grandchild]
            assert tree.descendants([top.pid], spare=[child]) == []
            assert tree.descends_from(grandchild, {top.pid})
            assert not tree.descends_from(top.pid, {child})
        finally:
            os.killpg(top.pid, signal.SIGKILL)


@pytest.mark.parametrize("hidden", [b"nothing", b"Pss_"], ids=["Linux 5.3", "Linux 4.18"])
def test_a_mapped_file_is_memory_that_can_be_dropped(monkeypatch, hidden):
    read = tree._read
    monkeypatch.setattr(tree, "_read", lambda path: read(path).replace(hidden, b"unknown"))
    code = "import mmap, sys; own = b'x' * (16 << 20); file = open(sys.argv[1], 'rb')\n"
    code += "mapped = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ); mapped.find(b'x')\n"
    code += "print(flush=True); sys.stdin.read()"
    with tempfile.NamedTemporaryFile(dir="/var/tmp") as file:  # /tmp may itself be memory
        file.truncate(64 << 20)
        command = [sys.executable, "-IS", "-c", code, file.name]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
            child.stdout.readline()
            total, firm = tree.shared_out([tree.look_up(child.pid)])
    assert total > 80 << 20 and 16 << 20 < firm < 32 << 20


# As the first process of a pid namespace, so that "every process" is only what it has started.
JOINS_OUR_GROUP = """
import os, subprocess, sys
from headway.agent import tree
os.setsid()
first, second = (subprocess.Popen(["sleep", "60"], process_group=group) for group in (1, 0))
if not (supervisor := os.fork()):
    os.setpgid(0, 0)
    jobs = [subprocess.Popen(["sleep", "60"], process_group=group) for group in (1, second.pid)]
    tree.send([0, -1], 9)
    tree.kill(tree.descendants([os.getpid()]))
    print(*(job.wait() for job in jobs), flush=True)
    os._exit(0)
os.waitpid(supervisor, 0)
first.terminate(), second.terminate()
print(first.wait(), second.wait())
"""


@needs_root
def test_a_job_in_group_1_or_in_a_strangers_group_takes_nobody_with_it():
    apart = ["unshare", "--pid", "--fork", "--mount-proc", sys.executable, "-c", JOINS_OUR_GROUP]
    assert subprocess.check_output(apart, text=True) == "-9 -9\n-15 -15\n"
