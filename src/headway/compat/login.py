"""Keep these commands on the PATH of a script that begins like `#!/bin/bash -l`.

Debian's profile replaces PATH. The script would then find no srun, or that of a real Slurm.
"""

import os

_SHELLS = ("bash", "sh", "dash", "ksh", "zsh")
_AFTER_PROFILE = 'PATH=$HEADWAY_HOME/bin:$PATH; . "$0"'


def interpreter_for(script: bytes) -> list[str]:
    """For a login shell, words with which it mends PATH and then reads the script; else none."""
    line = script[:256].partition(b"\n")[0]
    words = os.fsdecode(line[2:]).split() if line.startswith(b"#!") else []
    if words[1:2] == ["-S"]:  # env's option for splitting the line, which is done already
        del words[1]
    if not any(os.path.basename(word) in _SHELLS for word in words):
        return []
    letters = "".join(word for word in words if word[:1] == "-" and word[:2] != "--")
    return [*words, "-c", _AFTER_PROFILE] if "--login" in words or "l" in letters else []
