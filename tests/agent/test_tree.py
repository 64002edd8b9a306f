"""Finding descendants, also on a kernel that does not list a process's children."""

import os
import signal
import subprocess

import pytest

from headway.agent import tree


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
