"""Periodic checks, nodes at which every launch fails, and reboots."""

import pytest

from headway.protocol import link
from headway.protocol import requests as r

HOOKS = '[cluster]\nnode_timeout = "1h"\n[hooks]\nhealth_check = "check"\nreboot = "stand-in"'


def orders(office, seconds):
    """Those about health that a turn sends, so much later."""
    office.steady += seconds
    sent = []
    dispatch = office.engine._dispatch
    office.engine._dispatch = lambda out: sent.extend(out.orders["n1"]) or dispatch(out)
    office.turn()
    del office.engine._dispatch
    return [each for each in sent if isinstance(each, link.CheckHealth | link.Reboot)]


def node(office, name="n1"):
    (view,) = office.ask(r.ListNodes((name,)))["nodes"]
    return view["state"], view["reason"]


def test_the_check_comes_round_and_an_operators_word_stands(office):
    office.configure(HOOKS)
    assert (orders(office, 299), orders(office, 2)) == ([], [link.CheckHealth(routine=True)])
    for fault in ("no scratch", "no network"):
        office.say("n1", link.Health(fault))
        assert node(office) == ("drained", fault)
    office.say("n1", link.Health())
    assert node(office) == ("up", "")
    office.ask(r.ChangeNodes(("n1",), "drain", "mine"))
    office.say("n1", link.Health())
    assert node(office) == ("drained", "mine")


def fail_on(office, name):
    """How many launches fail there before none is left."""
    count = 0
    while jobs := [each for each in office.cluster.on_node[name].values() if each.attempts]:
        office.finish(jobs[0].id, "launch", message="There is no directory /secret.")
        count += 1
    return count


def test_a_node_that_fails_what_works_elsewhere_is_drained_before_it_eats_the_array(office):
    office.add_node("n2", 4)
    array = office.run("ann", array="1-100", cpus=4, rerun=False)
    office.turn(10)
    assert fail_on(office, "n1") == 5 and office.states(array) == ["running"]
    assert node(office) == ("drained", "5 jobs in a row failed to launch, though they start on n2.")


def test_nothing_is_sent_ahead_to_a_node_on_which_a_launch_has_failed(office):
    for _ in range(3):  # so that they are known to be short
        office.finish(office.run("ann", cpus=4))
    array = office.run("ann", array="1-100", cpus=4)
    office.finish(f"{array}_1")
    assert office.cluster.slots
    for index in range(2, 9):
        office.finish(f"{array}_{index}", "launch")
    assert not office.cluster.slots and office.states(f"{array}_9") == ["running"]


def test_a_mistyped_command_drains_nothing(office):
    office.add_node("n2", 4)
    office.run("ann", array="1-40", cpus=4, rerun=False, command=("mistyped",))
    assert fail_on(office, "n1") + fail_on(office, "n2") == 40
    assert node(office) == node(office, "n2") == ("up", "")


@pytest.mark.parametrize(("users", "state"), [("aabbc", "drained"), ("aaaab", "up")])
def test_the_failures_of_several_users_are_proof_too(office, users, state):
    office.add_node("n2", 4)
    for user in users:
        office.run(user, on=("n1",), cpus=4)
    assert fail_on(office, "n1") == 5 and node(office)[0] == state


def test_a_reboot_waits_until_the_node_is_idle_and_outlasts_the_controller(office):
    reboot = r.ChangeNodes(("n1",), "reboot", "new kernel")
    assert "no-reboot-command" in office.refusal(reboot)
    office.configure(HOOKS)
    running = office.run("ann")
    office.ask(reboot)
    assert orders(office, 1) == []
    assert node(office) == ("draining", "new kernel; it reboots when it is idle")
    office.finish(running)
    office.restart()
    assert orders(office, 1) == [link.Reboot("stand-in")] and orders(office, 1) == []
    office.say("n1", link.Hello(0, "second", office.cluster.nodes["n1"].hardware))
    assert node(office) == ("drained", "rebooted, and being checked")
    office.say("n1", link.Health())
    assert node(office) == ("up", "")


def test_a_reboot_can_fail_or_be_called_off_and_leaves_a_drained_node_drained(office):
    office.configure(HOOKS)
    reboot = r.ChangeNodes(("n1",), "reboot")
    office.ask(reboot)
    office.ask(r.ChangeNodes(("n1",), "resume"))
    assert orders(office, 1) == []
    office.ask(reboot)
    orders(office, 1)
    office.say("n1", link.Health("it failed"))
    assert node(office) == ("drained", "it failed")
    office.ask(reboot)
    assert orders(office, 1) == [link.Reboot("stand-in")]
    office.say("n1", link.Hello(0, "second", office.cluster.nodes["n1"].hardware))
    office.say("n1", link.Health())
    assert node(office) == ("drained", "it failed")
