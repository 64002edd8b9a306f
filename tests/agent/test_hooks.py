"""The site's commands: prolog, epilog, health check and sensors; and a user's end notice."""

import os

import pytest

from headway.model.jobs import Program
from headway.protocol import link
from tests.agent.rig import ME, alive


def test_hooks_surround_the_job_and_see_none_of_its_environment(rig):
    log = f">> {rig.work}/log"
    rig.config = link.Configure(
        0.2,
        prolog=f"echo prolog $HEADWAY_JOB_ID $HEADWAY_USER $SECRET {log}",
        epilog=f"echo epilog $HEADWAY_EXIT_CODE $(ls $HEADWAY_TMPDIR) {log}",
    )
    node = rig.node(environment={"SECRET": "the agent's"}).start()
    node.run(f"echo job {log}; touch $TMPDIR/x; exit 2", environment={"SECRET": "the job's"})
    assert rig.text("log") == f"prolog 1 {ME}\njob\nepilog 2 x\n"


@pytest.mark.parametrize(
    ("prolog", "words"),
    [
        ("echo no scratch >&2; exit 4", "The prolog failed with exit code 4: no scratch"),
        ("sleep 60", "The prolog did not finish within 1s."),
    ],
)
def test_a_failed_prolog_is_the_nodes_fault(rig, prolog, words):
    rig.config = link.Configure(0.2, prolog=prolog, hook_timeout=1)
    ended = rig.node().start().run("touch ran")
    assert (ended.how, ended.message, ended.exit_code) == ("node-fault", words, None)
    assert os.listdir(rig.work) == os.listdir(rig.tmp) == []


def test_a_stop_during_the_prolog(rig):
    rig.config = link.Configure(0.2, prolog=f"echo $$ > {rig.work}/pid; sleep 60")
    node = rig.node().start()
    part = node.launch("touch ran")
    pid = int(rig.text("pid"))
    node.send(link.Stop(part))
    assert (node.ended(part).how, alive(pid)) == ("stopped", False)
    assert os.listdir(rig.work) == ["pid"]


def test_a_failed_epilog_closes_the_node_before_the_job_ends(rig):
    rig.config = link.Configure(0.2, epilog="exit 1")
    node = rig.node().start()
    ended = node.run("true")
    assert (ended.how, ended.exit_code) == ("exit", 0)
    health = link.Health("The epilog failed with exit code 1.")
    assert node.seen(link.Health | link.Ended) == [health, ended]


def test_health_check(rig):
    rig.config = link.Configure(0.2, health_check=f"cat {rig.work}/fine")
    node = rig.node().start()
    node.send(link.CheckHealth())
    assert "No such file" in rig.until(lambda: node.seen(link.Health))[0].fault
    (rig.work / "fine").touch()
    node.send(link.CheckHealth())
    rig.until(lambda: link.Health() in node.reports)


def test_notify(rig, node):
    program = Program(str(rig.work), environment=rig.blob(b"A=1"), notify="echo $A $B > told")
    node.send(link.Notify(ME, program, {"B": "$(two)"}))
    assert rig.text("told") == "1 $(two)\n"


def test_a_sensor_works_beside_hung_and_babbling_ones(rig):
    def write(value):
        report = f"begin\\r\\nn1:heat:{value}\\r\\nn9:cold:1\\nnoise\\nglobal:seats:3\\nend\\n"
        draft = rig.work / "draft"
        draft.write_text(f"#!/bin/sh\nwhile read _; do printf '{report}'; done\n")
        draft.chmod(0o755)
        draft.rename(rig.work / "sensor")

    def load(value):
        loads = (beat.load for beat in node.seen(link.Heartbeat))
        return next((each for each in loads if each.values.get("heat") == value), None)

    write("41.5")
    bad = ("sleep 60", "yes n1:junk:1", "cat /dev/zero", "/no/such/sensor")
    rig.config = link.Configure(0.1, sensors=(*bad, f"{rig.work}/sensor"))
    node = rig.node().start()
    first = rig.until(lambda: load("41.5"))
    assert first.cluster_values == {"seats": "3"}
    assert not {"cold", "junk"} & set(first.values)
    assert first.values["mem_total"] == first.values["mem_free"] + first.values["mem_used"]
    assert first.values["load_avg"] == first.values["load_medium"]

    write("7")
    rig.until(lambda: load("7"))
    assert node.run("true").exit_code == 0
    assert node.kill(15) == 0
    rig.until(lambda: not rig.processes())
