"""Keep these commands on the PATH of a script that begins `#!/bin/bash -l`.

Debian's profile replaces PATH. The script would then find no srun, or that of a real Slurm.
"""

NAME = ".login"  # in a home's `bin`
# Bash reads BASH_ENV after the profile. The user's own, such as Lmod's, is put back and read too.
TEXT = """\
PATH=$HEADWAY_HOME/bin:$PATH
BASH_ENV=${HEADWAY_BASH_ENV-}
unset HEADWAY_BASH_ENV
if [ -f "$BASH_ENV" ]; then . "$BASH_ENV"; fi
"""


def variables_for(script: bytes, variables: dict[str, str]) -> dict[str, str]:
    words = script[:256].partition(b"\n")[0].split()
    letters = b"".join(word for word in words if word[:1] == b"-" and word[:2] != b"--")
    is_bash = any(word.endswith(b"bash") for word in words)
    if not (is_bash and (b"--login" in words or b"l" in letters)):
        return variables
    own = variables.get("BASH_ENV", "")
    return variables | {"BASH_ENV": f"$HEADWAY_HOME/bin/{NAME}", "HEADWAY_BASH_ENV": own}
