"""Headway works once installed, with nothing but what it declares."""

import shutil
import subprocess
import sys

import pytest

from tests.installing import CHECKOUT, install


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_hello_needs_no_other_step(new_site, tmp_path, source):
    if source == "git" and not (shutil.which("git") and (CHECKOUT / ".git").exists()):
        pytest.skip("this is not a git checkout")
    programs = install(f"git+file://{CHECKOUT}" if source == "git" else CHECKOUT, tmp_path / "env")
    site = new_site(programs=programs)
    assert site.out("run", "--", "echo", "hello") == "hello\n"
    assert "Operate the cluster" in site.out("--help")  # which imports every command


def test_the_demo_runs_its_pipeline_and_stops(new_site):
    site = new_site()
    demo = ["sh", CHECKOUT / "examples/pipeline/demo.sh"]
    done = subprocess.run(demo, env=site.env, capture_output=True, text=True, check=True)
    assert done.stdout.endswith(f"{sum(range(1, 9)) * 50000} lines in 8 compressed files\n")


def test_the_python_example_finds_the_best_rate(site):
    example = [sys.executable, CHECKOUT / "examples/sweep.py"]
    assert subprocess.check_output(example, env=site.env, cwd=site.dir) == b"best rate: 0.3\n"
