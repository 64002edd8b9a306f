"""`qalter`."""


def test_a_waiting_job_runs_as_it_was_altered(grid):
    job = grid.submit("-h", "-N", "old", grid.script("echo $JOB_NAME $NSLOTS"))
    said = grid.out("qalter", "-N", "new", "-o", "there", "-l", "h_rt=300", job)
    assert f"modified job name of job {job}" in said
    shown = grid.show(job)
    assert shown["job_name"] == "new" and "h_rt=300" in shown["hard resource_list"]
    grid.out("qalter", "-h", "U", job)
    grid.wait(job)
    assert grid.read("there") == "new 1\n"


def test_a_job_is_made_to_wait_for_another(grid):
    first, second = grid.held(), grid.held()
    grid.out("qalter", "-hold_jid", first, second)
    grid.out("qalter", "-h", "U", second)
    assert grid.states(second) == grid.states(first)
    grid.out("qrls", first)
    grid.wait(first, second)


def test_a_job_that_does_not_exist_is_named(grid):
    done = grid.run("qalter", "-N", "new", "99999999")
    assert done.returncode == 1 and "99999999" in done.stdout + done.stderr


def test_an_operator_s_hold_is_locked_and_listed_as_such(grid):
    job = grid.held()
    grid.out("qalter", "-h", "o", job)
    assert "invalid option argument" in grid.run("qalter", "-h", "X", job).stderr
    assert [job in grid.out("qstat", "-s", kind).split() for kind in ("hu", "ho")] == [False, True]
