"""Install Headway outside the checkout, without a network: `python -m tests.installing PREFIX`."""

import os
import shutil
import stat
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

CHECKOUT = Path(__file__).parents[1]
VERSION = f"python{sys.version_info.major}.{sys.version_info.minor}"
PIP = [sys.executable, "-m", "pip", "--quiet"]


def python_for_everyone():
    """An interpreter of our version that every user may run, or None."""
    for each in (Path(sys.executable).resolve(), Path("/usr/bin", VERSION)):
        if each.exists() and all(p.stat().st_mode & stat.S_IXOTH for p in each.parents):
            return each
    return None


def install(source, prefix, python=sys.executable):
    """Make an environment with a wheel built from `source` and just what that declares it needs.

    Those are copied from the environment of the tests. Gives the environment's `bin`.
    """
    prefix = Path(prefix)
    offline = ["--no-deps", "--no-index"]
    build = ["wheel", *offline, "--no-build-isolation", "--wheel-dir", prefix / "wheel", source]
    subprocess.run([*PIP, *build], check=True)
    subprocess.run([python, "-m", "venv", "--without-pip", prefix], check=True)
    (wheel,) = (prefix / "wheel").iterdir()
    target = ["--python", prefix / "bin/python", "install", "--no-compile"]
    subprocess.run([*PIP, *target, *offline, wheel], check=True)
    packages = prefix / "lib" / VERSION / "site-packages"
    (installed,) = metadata.distributions(path=[str(packages)])
    _copy_requirements(installed, packages, set())
    return prefix / "bin"


def _copy_requirements(distribution, packages, done):
    for needed in map(Requirement, distribution.requires or ()):
        if needed.name in done or (needed.marker and not needed.marker.evaluate({"extra": ""})):
            continue
        done.add(needed.name)
        found = metadata.distribution(needed.name)
        for file in found.files:
            if ".." not in file.parts and file.locate().exists():
                os.makedirs((packages / file).parent, exist_ok=True)
                shutil.copy2(file.locate(), packages / file)
        _copy_requirements(found, packages, done)


if __name__ == "__main__":
    programs = install(CHECKOUT, sys.argv[1], python_for_everyone() or sys.executable)
    subprocess.run([programs / "python", "-m", "compileall", "-q", sys.argv[1]], check=True)
