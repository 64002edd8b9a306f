"""Pythons and kernels that lack some calls. `make test-platforms` runs this on such Pythons."""

import importlib
import re
import subprocess
import sys
from pathlib import Path

import headway
from tests.harness import is_alive, kill, until

OLD_KERNEL = (sys.executable, "-IS", Path(__file__).with_name("old_kernel.py"))
SYSTEM = "errno|fcntl|mmap|os|resource|select|signal|socket|termios|time"
# What conda-forge's builds lack of Debian's, and what a kernel before 5.3 does.
ABSENT = r"os\.(memfd_create|copy_file_range|pidfd_open|P_PIDFD|MFD_|RWF_)|pidfd_send|setsid="


def test_no_source_needs_a_call_that_this_python_or_another_lacks():
    """Also on paths that no test here takes, such as those of containers."""
    used, missing = 0, []
    for path in Path(headway.__file__).parent.rglob("*.py"):
        text = path.read_text()
        missing += [(path.name, found[0]) for found in re.finditer(ABSENT, text)]
        for module in re.findall(rf"(?m)^ *import ({SYSTEM})$", text):
            # A variable may have a module's name, but not one that the file imports.
            for name in re.findall(rf"(?<![\w.]){module}\.(\w+)", text):
                used += 1
                if not hasattr(importlib.import_module(module), name):
                    missing.append((path.name, f"{module}.{name}"))
    assert missing == [] and used > 500


def test_a_cluster_on_a_kernel_without_pidfd_clone3_or_close_range(new_site):
    pidfd_open = "import ctypes, os; print(ctypes.CDLL(None).syscall(434, os.getpid(), 0))"
    probe = [sys.executable, "-IS", "-c", pidfd_open]
    assert subprocess.check_output([*OLD_KERNEL, *probe]) == b"-1\n"
    site = new_site(prefix=OLD_KERNEL)
    hooks = f'[hooks]\nprolog = "true"\nhealth_check = "touch {site.dir}/checked"'
    hooks += '\nhealth_interval = "1s"'
    site.up("--name", "n1", "--cpus", 2, config=hooks)
    until((site.dir / "checked").exists)
    assert site.out("run", "--procs", 2, "--", *probe) == "-1\n-1\n"
    assert site.sh("true", array="1-20").wait().state == "completed"

    job = site.running(before="(setsid sleep 600 & echo $! > stray)")
    kill(site.agent_pid("n1"))
    job.cancel()
    assert job.wait().state == "cancelled" and not is_alive(site.read("stray"))
    daemons = site.controller_pid(), site.agent_pid("n1")
    site.out("down")
    assert not any(map(is_alive, daemons))
