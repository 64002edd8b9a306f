"""qrsh. The cases without `site` pass on Grid Engine 8.1.9 too."""


def test_a_command_is_read_by_a_shell_and_gives_its_streams_and_code(grid):
    done = grid.run("qrsh", "-cwd", "cat;", "echo $JOB_NAME $PWD >&2; exit 4", stdin="fed\n")
    assert (done.returncode, done.stdout, done.stderr) == (4, "fed\n", f"cat {grid.dir}\n")
    assert grid.out("qrsh", "-noshell", "echo", "$HOME") == "$HOME\n"
    assert grid.out("qrsh", "-pty", "y", "tty").startswith("/dev/")
    assert grid.names("*") == []


def test_it_does_not_wait_for_a_full_cluster(grid):
    for _ in grid.hosts():
        grid.running("-pe", "smp", "4")
    done = grid.run("qrsh", "true")
    refusal = 'Your "qrsh" request could not be scheduled, try again later.\n'
    assert (done.returncode, done.stderr) == (1, refusal)
    grid.eventually(lambda: grid.out("qstat", "-s", "p"), "")


def test_inherit_needs_a_job(grid):
    done = grid.run("qrsh", "-inherit", "n1", "true")
    assert done.returncode == 1 and '"JOB_ID" not set in environment' in done.stderr


def test_inherit_starts_tasks_on_the_jobs_hosts(grid, site):
    script = grid.script(
        "export OWN=1; qrsh=$SGE_ROOT/bin/$ARC/qrsh",
        "for host in n1 n2; do",
        "  $qrsh -inherit -nostdin $host 'echo $HOSTNAME $NSLOTS $PE $SGE_TASK_ID $GIVEN [$OWN]'",
        "done",
        """$qrsh -inherit -V n2 '"echo"' '$OWN $PWD; exit 3'; echo $?""",
        "$qrsh -inherit n3 true 2>&1",
    )
    job = grid.finish("-t", "7", "-pe", "mpi", "5", "-v", "GIVEN=g", script)
    assert grid.read(f"job.sh.o{job}.7").splitlines() == [
        "n1 5 mpi 7 g []",
        "n2 5 mpi 7 g []",
        f"1 {grid.dir}",
        "3",
        f'error: executing task of job {job} failed: host "n3" is not one of its hosts',
    ]
