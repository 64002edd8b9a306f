"""A profile that replaces PATH does not hide the commands from a job."""

import os
import subprocess

import pytest

SUBMIT = {
    "sbatch": ["sbatch", "--wait", "-o", "out"],
    "qsub": ["qsub", "-sync", "y", "-V", "-cwd", "-o", "out"],
}


@pytest.mark.parametrize("command", SUBMIT)
@pytest.mark.parametrize(
    "first",
    ["#!/bin/bash -l", "#!/bin/bash --login", "#! /bin/bash -el", "#!/usr/bin/env -S bash -l"],
)
def test_a_login_shell_finds_the_commands_and_reads_the_users_bash_env(on_path, command, first):
    site = on_path
    (site.dir / "own").write_text("OWN=read\n")
    (site.dir / "job").write_text(f'{first}\necho "$(command -v srun) $OWN $BASH_ENV"\n')
    env = os.environ | {"BASH_ENV": str(site.dir / "own")}
    subprocess.run([*SUBMIT[command], "job"], cwd=site.dir, env=env, check=True)
    said = site.read("out").splitlines()[-1]
    assert said == f"{site.home.path}/bin/srun read {site.dir}/own"


@pytest.mark.parametrize("command", SUBMIT)
@pytest.mark.parametrize("shell", ["bash", "sh"])
def test_a_profile_may_set_bash_env_too(on_path, command, shell):
    site = on_path
    (site.dir / ".profile").write_text("PATH=/usr/bin:/bin; export BASH_ENV=/dev/null")
    (site.dir / "job").write_text(
        f"#!/usr/bin/env -S HOME={site.dir} {shell} -l\n"
        + 'echo "$(command -v srun) $BASH_ENV $1 $#"'
    )
    subprocess.run([*SUBMIT[command], "job", "a b", "c"], cwd=site.dir, check=True)
    assert site.read("out").splitlines()[-1] == f"{site.home.path}/bin/srun /dev/null a b 2"


def test_get_user_env_adds_what_a_profile_exports(on_path):
    site = on_path
    profile = "echo noise; export A=login B='two\nlines' PATH=/opt/own:/usr/bin:/bin"
    (site.dir / ".profile").write_text(profile + "; module() { echo loads; }; export -f module")
    (site.dir / "job").write_text('#!/bin/bash\necho "$A $B $PATH $1"; module')
    options = ["--get-user-env=L", f"--export=A=job,HOME={site.dir}"]
    subprocess.run([*SUBMIT["sbatch"], *options, "job", "a b"], cwd=site.dir, check=True)
    path = f"{site.home.path}/bin:/opt/own:/usr/bin:/bin"
    assert site.read("out") == f"job two\nlines {path} a b\nloads\n"
