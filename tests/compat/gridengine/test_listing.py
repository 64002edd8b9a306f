"""qstat, qhost, qacct, qconf, and acting on jobs. The expected text is Grid Engine 8.1.9's."""

import getpass
import re
from xml.etree import ElementTree

USER = getpass.getuser()


def test_qstat_keeps_grid_engines_columns(grid):
    job = grid.running("-N", "a_rather_long_name", "-pe", "smp", "2", "-l", "h_rt=1000")
    heading, rule, row, *requests = grid.lines("qstat", "-r")
    assert heading == (
        "job-ID  prior   name       user         state submit/start at     "
        "queue                          slots ja-task-ID "
    )
    assert rule == "-" * 113
    assert (row[:8], row[16:27], row[40:46]) == (f"{job:>7} ", "a_rather_l ", "r     ")
    assert row[66:71] == "main@" and row[97:] == "    2        "
    assert [line for line in requests if "Queue" not in line] == [
        "       Full jobname:     a_rather_long_name",
        "       Requested PE:     smp 2",
        "       Granted PE:       smp 2",
        "       Hard Resources:   h_rt=1000 (0.000000)",
        "       Soft Resources:   ",
        "       Binding:          NONE",
    ]
    roles = [line.split()[-1] for line in grid.lines("qstat", "-g", "t")[2:]]
    assert roles == ["MASTER", "SLAVE", "SLAVE"]


def test_queues_are_listed_with_their_jobs_and_summed_up(grid):
    running, held = grid.running("-pe", "smp", "3"), grid.held()
    full = grid.out("qstat", "-f", "-ne", "-F", "slots")
    assert re.search(rf"^main@\S+ +BIP   0/3/4 .*\n\tqc:slots=1\n *{running} ", full, re.M)
    assert re.search(rf" - PENDING JOBS\n#+\n *{held} ", full)
    total = 4 * len(grid.hosts())
    name, _, *counts = grid.lines("qstat", "-g", "c")[2].split()
    assert (name, [*map(int, counts)]) == ("main", [3, 0, total - 3, total, 0, 0])
    root = ElementTree.fromstring(grid.out("qstat", "-f", "-xml"))
    assert root.findtext("queue_info/Queue-List/job_list/JB_job_number") == running
    root = ElementTree.fromstring(grid.out("qhost", "-xml", "-j", "-q"))
    assert {each.get("name") for each in root.iter("job")} == {running}
    assert sum(int(each.text) for each in root.findall(".//*[@name='slots_used']")) == 3
    assert re.search(rf"^ +{running} .* MASTER", grid.out("qhost", "-j"), re.M)


def test_qstat_selects_by_state_and_user(grid):
    ended = grid.finish(grid.script("true"))
    running, held = grid.running(), grid.held()
    after = grid.submit("-hold_jid", running, grid.script("true"))

    def listed(*words):
        return [line.split()[0] for line in grid.lines("qstat", *words)[2:]]

    states = {"r": [running], "p": [held, after], "hu": [held], "hj": [after], "s": []}
    assert {state: listed("-s", state) for state in states} == states
    assert ended in listed("-s", "z")
    assert listed("-u", "*") == [running, held, after] and grid.out("qstat", "-u", "nobody") == ""
    assert grid.show(running)["jid_successor_list"] == after
    assert grid.run("qstat", "-q", "absent").returncode == 1


def test_qstat_j_in_xml(grid):
    job = grid.held("-N", "shown", "-l", "h_vmem=1G", "-t", "2-8:3", "-ac", "k=v")
    (found,) = ElementTree.fromstring(grid.out("qstat", "-xml", "-j", "sho*")).find("djob_info")
    paths = {
        "JB_job_number": job,
        "JB_cwd": str(grid.dir),
        "JB_hard_resource_list/*/CE_doubleval": "1073741824.000000",
        "JB_ja_structure/task_id_range/RN_step": "3",
        "JB_context/context_list/VA_value": "v",
    }
    assert {path: found.findtext(path) for path in paths} == paths
    assert ElementTree.fromstring(grid.out("qstat", "-xml", "-j", "9999998")).tag == "unknown_jobs"


def test_tasks_are_held_released_and_deleted_by_range(grid):
    job = grid.submit("-a", "203701011200", "-t", "1-20:2", grid.script("true"))
    said = [f"modified hold of job-array task {job}.{task}" for task in (5, 7, 9)]
    assert grid.lines("qhold", f"{job}.5-9") == said
    assert grid.lines("qrls", f"{job}.5") == said[:1]
    rows = [(row[4], row[-1]) for row in grid.rows(job)]
    assert rows == [("qw", "1-5:2,11-19:2"), ("hqw", "7,9")]
    said = f"{USER} has deleted job-array tasks 5-11:2 of job {job}\n"
    assert grid.out("qdel", job, "-t", "4-12") == said
    done = grid.run("qdel", f"{job}.2")
    assert (done.returncode, done.stdout) == (1, f'job "{job}" task "2" does not exist\n')
    tasks = [line.split()[-1] for line in grid.lines("qstat", "-g", "d")[2:]]
    assert tasks == ["1", "3", "13", "15", "17", "19"]


def test_jobs_are_deleted_by_name_pattern_and_user(grid):
    one, two, three = (grid.held("-N", name) for name in ("one", "two", "three"))
    done = grid.run("qdel", "9999998,one")
    assert (done.returncode, done.stdout.splitlines()[1]) == (1, f"{USER} has deleted job {one}")
    assert grid.out("qdel", "tw*") == f"{USER} has deleted job {two}\n"
    assert grid.out("qdel", "-u", USER) == f"{USER} has deleted job {three}\n"
    assert grid.run("qdel", "one").stdout == f"The job one of user(s) {USER} does not exist\n"
    assert grid.run("qhold", one).returncode == 3


def test_qacct_has_a_record_for_each_task_and_sums_them_up(grid):
    job = grid.finish("-t", "1-3", "-A", "summed", "-pe", "smp", "2", grid.script("true"))
    records = grid.account(job, 3)
    assert sorted(each["taskid"] for each in records) == ["1", "2", "3"]
    assert {(each["granted_pe"], each["slots"]) for each in records} == {("smp", "2")}
    assert re.findall(r"taskid +(\d)", grid.out("qacct", "-j", job, "-t", "2")) == ["2"]
    heading, _, row = map(str.split, grid.lines("qacct", "-A", "summed", "-o", "-d", "1"))
    assert (heading[:3], row[:2]) == (["OWNER", "ACCOUNT", "WALLCLOCK"], [USER, "summed"])
    assert len(grid.lines("qacct", "-A", "summed", "-e", "200001011200")) == 2
    done = grid.run("qacct", "-j", "9999998")
    assert (done.returncode, done.stderr) == (1, "error: job id 9999998 not found\n")


def test_qconf_describes_queues_environments_and_hosts(grid):
    def described(*words):
        return dict(re.findall(r"^(\w+) +(.*)$", grid.out("qconf", *words), re.M))

    queue = described("-sq", "main")
    assert (queue["slots"], queue["pe_list"], queue["h_rt"]) == ("4", "smp mpi", "INFINITY")
    assert described("-sp", "smp")["allocation_rule"] == "$pe_slots"
    host = grid.hosts()[0]
    assert described("-se", host)["hostname"] == host
    assert grid.out("qconf", "-shgrp_resolved", "@allhosts").split() == grid.hosts()
    for words in (("-sq", "absent"), ("-sp", "absent"), ("-se", "absent"), ("-sckptl",), ("-bad",)):
        assert grid.run("qconf", *words).returncode == 1


def test_every_listing_of_qconf_answers(grid, site):
    site.configure('[cluster]\noperators = ["ann"]\n[queues.physics]\nweight = 3\n')
    grid.held()
    words = "-sconf -ssconf -se global -sh -ss -shgrpl -shgrp @main -shgrp_tree @main -sm -so"
    words += " -sprjl -sprj physics -sq main@n2 -sul -suserl"
    lines = {" ".join(line.split()) for line in grid.lines("qconf", *words.split())}
    assert {"ann", "physics", "fshare 3", "hostlist n1 n2", "hostname n2", "@allhosts"} <= lines


def test_a_native_job_with_any_name_stays_text_in_its_column(grid, site):
    name = "a <b>\n\x1b[2J&"
    job = str(site.sh("true", name=name, hold=True, cpus=2, time="1h").id)
    (row,) = grid.rows(job)
    assert (row[4], row[-1]) == ("hqw", "2") and grid.show(job)["hard resource_list"] == "h_rt=3600"
    for words in (("-r",), ("-j", job), ("-ext", "-pri", "-urg")):
        assert "\x1b" not in grid.out("qstat", *words)
    root = ElementTree.fromstring(grid.out("qstat", "-xml", "-r", "-ext"))
    assert root.findtext(".//JB_name") == "a <b>\\n\\x1b[2J&"


def test_a_drained_node_is_a_disabled_queue(grid, site):
    site.wire.ask("node", action="drain", names=["n2"], reason="new disk")
    *_, line, reason = grid.lines("qstat", "-qs", "d", "-explain", "a")
    assert (line.split()[0], line.split()[-1], reason) == ("main@n2", "d", "\tnew disk")
    assert grid.lines("qstat", "-g", "c")[2].split()[-4:] == ["4", "8", "0", "4"]
    assert [row.split()[0] for row in grid.lines("qhost", "-l", "h=n2")[2:]] == ["global", "n2"]


def test_a_huge_array_is_never_spelt_out(grid, site):
    job = grid.held("-t", "1-50000000")
    said = f"{USER} has deleted job-array tasks 2-40000000:1 of job {job}\n"
    assert grid.out("qdel", f"{job}.2-40000000") == said
    assert grid.rows(job)[0][-1] == "1,40000001-50000000:1"
