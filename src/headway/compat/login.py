"""Scripts that read a profile, or want its variables, and must keep these commands on their PATH.

Debian's profile replaces PATH. The script would then find no srun, or that of a real Slurm.
"""

import os

_SHELLS = ("bash", "sh", "dash", "ksh", "zsh")
_AFTER_PROFILE = 'PATH=$HEADWAY_HOME/bin:$PATH; . "$0"'
# $0 names a variable that is to be the login's although the node has filled it in.
_ADD_THOSE_OF_A_LOGIN = """own=$'\\n'$(compgen -e)$'\\n'
while IFS= read -rd '' pair; do
  [[ $pair == "$0="* ]] && more+=("$0=$HEADWAY_HOME/bin:${pair#*=}")
  [[ $own == *$'\\n'"${pair%%=*}"$'\\n'* ]] || more+=("$pair")
done < <(/usr/bin/env -i HOME="$HOME" USER="$USER" LOGNAME="$LOGNAME" \\
  /bin/bash -lc '/usr/bin/env -0 >&3' 3>&1 >/dev/null 2>&1 </dev/null)
exec /usr/bin/env -- "${more[@]}" "$@"
"""


def with_login_variables(interpreter: list[str], has_path: bool) -> list[str]:
    """Words that add what the user's profile exports, where the job has not brought its own."""
    return ["/bin/bash", "-c", _ADD_THOSE_OF_A_LOGIN, "-" if has_path else "PATH", *interpreter]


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
