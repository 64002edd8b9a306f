"""Jobs under real runtimes, in an image that is made of busybox. They have only loopback."""

import contextlib
import json
import os
import pwd
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.harness import GATE, Site, needs_root, until
from tests.live.test_shared_cluster import OWNER, installed_for_everyone
from tests.manual import ROOT

APPTAINER = ROOT / ".venv-apptainer/bin/apptainer"
BUSYBOX = Path("/bin/busybox")
# crun refuses a machine with both versions of cgroups, so these processes do not see the second.
_ONE_VERSION = "! mountpoint -q /sys/fs/cgroup/unified || umount /sys/fs/cgroup/unified"
_SCRIPT = f'ip link set lo up; {_ONE_VERSION}; exec "$@"'
APART = ("unshare", "--net", "--mount", "--propagation=private", "sh", "-ec", _SCRIPT, "-")

pytestmark = [needs_root, pytest.mark.skipif(not BUSYBOX.exists(), reason="needs busybox-static")]


@pytest.fixture
def folder():
    with tempfile.TemporaryDirectory(dir="/tmp") as path:  # Podman's sockets need a short one
        yield Path(path)


def build(root):
    for name in ("bin", "dev", "etc", "proc", "sys", "tmp", "var/tmp"):
        (root / name).mkdir(parents=True)
    for name in ("etc/passwd", "etc/group", "etc/this-is-the-image"):
        (root / name).touch()
    shutil.copy(BUSYBOX, root / "bin")
    for name in subprocess.check_output([BUSYBOX, "--list"], text=True).split():
        with contextlib.suppress(FileExistsError):
            (root / "bin" / name).symlink_to("busybox")
    return root


def under_apptainer(folder, run):
    if not APPTAINER.exists():
        pytest.skip("`make test-containers` installs Apptainer")
    if run("test", "-x", APPTAINER).returncode:
        pytest.skip("the user cannot reach this checkout")
    return [str(APPTAINER)], str(build(folder / "image"))


def under_podman(folder, run):
    if not all(map(shutil.which, ("podman", "crun", "catatonit", "newuidmap"))):
        pytest.skip("needs podman, crun, catatonit and uidmap")
    places = (f"--{name}={folder}/{name}" for name in ("root", "runroot", "tmpdir"))
    command = ["podman", *places, "--storage-driver=vfs", "--events-backend=none"]
    command += ["--cgroup-manager=cgroupfs", "--log-level=error"]
    archive = shutil.make_archive(folder / "image", "tar", build(folder / "image"))
    done = run(*command, "import", "--quiet", archive, "localhost/tiny")
    assert done.returncode == 0, done.stderr
    return command, "localhost/tiny"


def apart(*words):
    return subprocess.run([*APART, *words], capture_output=True, text=True)


def running_in(site, image, before="true", **options):
    """Once the container has said that it is up."""
    (site.dir / "up").unlink(missing_ok=True)
    job = site.sh(f"{before}; touch up; {GATE}", image=image, **options)
    until((site.dir / "up").exists)
    return job


@pytest.mark.parametrize("runtime", ["apptainer", "podman"])
def test_a_job_in_a_container_is_like_any_other(folder, new_site, runtime):
    command, image = globals()[f"under_{runtime}"](folder, apart)
    config = f'[containers]\nruntime = "{runtime}"\ncommand = {json.dumps(command)}'
    site = new_site(prefix=APART)
    site.env["HOME"] = str(folder)
    site.up("--nodes", 1, "--cpus", 2, "--gpus", 2, config=config)
    site.prefix = []

    (folder / "data").mkdir()
    (folder / "data/input").write_text("from outside\n")
    (site.dir / "job.sh").write_text("""#!/bin/sh
        ls /etc/this-is-the-image; pwd; cat /mnt/input; echo "$GREETING $1 $HEADWAY_JOB_ID"
        touch /mnt/more 2> /dev/null || echo read-only
        grep -e CapEff -e NoNewPrivs /proc/self/status | cut -f 2
        echo kept > here && echo > $TMPDIR/scratch; exit 7
    """)
    words = "--image", image, "--mount", f"{folder}/data:/mnt:ro", "--env", "GREETING=$(id)"
    job = site.api.job(site.out("submit", *words, "job.sh", "`a b`").strip())
    assert (job.wait().exit_code, job.info().cause) == (7, "exit"), job.logs()
    assert job.logs().splitlines() == [
        *("/etc/this-is-the-image", str(site.dir), "from outside", f"$(id) `a b` {job.id}"),
        *("read-only", "0" * 16, "1"),
    ]
    assert site.read("here") == "kept\n"

    pyxis = f"--container-image={image}", f"--container-mounts={folder}/data:/mnt"
    inside = "cat - /mnt/input; grep Cpus_allowed_list /proc/self/status"
    how = {"cwd": site.dir, "env": site.env, "input": "piped\n", "text": True}
    said = subprocess.check_output(
        [f"{site.home.path}/bin/srun", *pyxis, "sh", "-c", inside], **how
    )
    plain = site.out("run", "--", "grep", "Cpus_allowed_list", "/proc/self/status")
    assert said == f"piped\nfrom outside\n{plain}"
    step = site.sh(f"headway run --image {image} -- ls /etc/this-is-the-image")
    assert step.wait().state == "completed", step.logs()

    trapping = running_in(site, image, "trap 'touch warned' USR1; trap 'exit 9' TERM")
    trapping.signal("USR1")
    until((site.dir / "warned").exists)
    trapping.cancel()
    assert (trapping.wait().state, trapping.info().exit_code) == ("cancelled", 9)
    stubborn = running_in(site, image, "trap '' TERM; (setsid sleep 4321 &)")
    site.wire.ask("cancel", select={"ids": [stubborn.label]}, grace=0)
    stubborn.wait()
    hungry = site.sh(
        "head -c 400m /dev/zero | tail -c 400m | sleep 600", image=image, memory="200M"
    )
    assert hungry.wait().state == "out_of_memory"
    assert b"sleep 4321" not in subprocess.check_output(["ps", "-eo", "args"])
    if runtime == "podman":
        assert apart(*command, "ps", "--all", "--format=json").stdout.strip() == "[]"

    for options, words in [
        ({"image": "127.0.0.1:9/none"}, "Cannot pull the image 127.0.0.1:9/none: "),
        ({"image": image, "mount": f"{folder}/none"}, f"Cannot mount {folder}/none: No such file"),
    ]:
        ended = site.sh("true", **options).wait()
        assert (ended.state, ended.cause) == ("failed", "launch") and words in ended.message, (
            options
        )


@pytest.mark.parametrize("runtime", ["apptainer", "podman"])
def test_a_container_gives_an_ordinary_user_no_more_rights(folder, runtime):
    if not APPTAINER.exists():
        pytest.skip("it installs Headway once more, and so is left to `make test-containers`")
    uid = pwd.getpwnam(OWNER).pw_uid
    os.chown(folder, uid, -1)
    with installed_for_everyone(APART) as site:
        for name in ("subuid", "subgid"):  # in the copy of /etc that its jobs see
            (site.dir.parent / "etc" / name).write_text(f"{OWNER}:200000:65536\n")
        (secret := site.dir.parent / "secret").write_text("root's\n")
        secret.chmod(0o600)
        site.up("--shared", "--nodes", 1, "--cpus", 2)
        own = {"HOME": str(folder), "XDG_RUNTIME_DIR": str(folder)}

        def run(*words, options=()):
            return site.as_user(OWNER, site.command, "run", *options, "--", *words, env=own)

        command, image = globals()[f"under_{runtime}"](folder, run)
        config = f'[containers]\nruntime = "{runtime}"\ncommand = {json.dumps(command)}\n'
        # To share the node's, rootless Podman needs /dev/mqueue, which a container may lack.
        site.configure(config + 'options = ["--ipc=private"]' * (runtime == "podman"))
        words = "submit", "--image", image, "--", "sh", "-c", f"touch up; {GATE}"
        beside = site.api.job(site.by(OWNER, *words, env=own).strip())
        until((site.dir / "up").exists)

        inside = "ls /etc/this-*; id -u; grep CapEff /proc/self/status; touch mine; cat /mnt/secret"
        done = run(
            "sh", "-c", inside, options=("--image", image, "--mount", f"{secret.parent}:/mnt")
        )
        said = ["/etc/this-is-the-image", str(uid), "CapEff:", "0" * 16]
        assert (done.stdout.split(), done.returncode) == (said, 1), done.stderr
        assert "Permission denied" in done.stderr and (site.dir / "mine").stat().st_uid == uid
        (site.dir / "gate").touch()
        assert beside.wait().state == "completed"


@pytest.mark.parametrize(
    ("runtime", "wanted"),
    [
        ("apptainer", ["--nv"]),
        ("podman", ["--device=nvidia.com/gpu=all", "--env=CUDA_VISIBLE_DEVICES"]),
        ("docker", ['--gpus="device=0"', "--memory=104857600", "--user=0:0", "--cap-drop=all"]),
    ],
)
def test_what_a_runtime_is_told_of_gpus_and_limits(with_a_gpu, runtime, wanted):
    """A script stands in for the runtime, and notes its arguments."""
    site, told = with_a_gpu, with_a_gpu.dir / "told"
    told.write_text("")
    (program := site.dir / runtime).write_text(f'#!/bin/sh\nprintf "%s\\n" "$@" >> {told}')
    program.chmod(0o755)
    site.configure(f'[containers]\nruntime = "{runtime}"\ncommand = ["{program}"]')
    assert site.sh("true", image=program, gpus=1, memory="100M").wait().state == "completed"
    words = told.read_text().splitlines()
    assert set(wanted) <= set(words) and ("rm" in words) == (runtime != "apptainer")


@pytest.fixture(scope="module")
def with_a_gpu(tmp_path_factory):
    with contextlib.closing(Site(tmp_path_factory.mktemp("gpu"))) as site:
        yield site.up("--nodes", 1, "--cpus", 1, "--gpus", 1)


def test_without_a_runtime_an_image_is_refused(site):
    assert "has no container runtime" in site.refusal("submit", "--image", "x", "--", "true")
    site.configure('[containers]\nruntime = "podman"\ncommand = ["/no/podman"]')
    assert "lacks the container runtime" in site.sh("true", image="x").wait().message
    assert "is not an image" in site.refusal("submit", "--image=--privileged", "--", "true", code=2)
