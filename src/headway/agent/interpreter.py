"""Start another Python that finds this installation, whatever the environment and directory say."""

import os
import sys
from importlib.machinery import PathFinder

import headway

# Isolated mode leaves out the user's site directory, where `pip install --user` puts us.
_BOOT = (
    "import os, sys; sys.path += sys.argv.pop(1).split(os.pathsep); "
    "__import__(sys.argv.pop(1), fromlist=['main']).main()"
)


def command(module: str, *arguments: str) -> list[str]:
    """The command line that calls `main` in `module`."""
    packages = [headway.__file__]
    if (dependency := PathFinder.find_spec("msgspec")) and dependency.origin:
        packages.append(dependency.origin)
    places = os.pathsep.join(os.path.dirname(os.path.dirname(path)) for path in packages)
    return [sys.executable, "-I", "-X", "utf8", "-c", _BOOT, places, module, *arguments]
