"""Projects: members, coordinators, charges, and changes by command beside headway.toml."""

import pytest

from headway.model.jobs import Need
from headway.model.nodes import Card
from headway.protocol import requests as r
from headway.protocol.accounting import Amend, Audit
from tests.site.office import DAY, HOUR, edit, job, on, update

PROJECTS = """
[projects.physics]
members = ["ann", "bob"]
coordinators = ["cy"]
budget = { cpu_hours = 10, period = "week" }
[projects.open]
members = ["bob", "@staff"]
[classes.cheap]
charge = 0.5
"""


@pytest.fixture
def office(office):
    office.configure(PROJECTS)
    return office


def test_a_job_that_could_overdraw_waits_and_a_cheaper_one_passes(office):
    first = office.run("ann", cpus=2, time=3 * HOUR)
    second = office.run("bob", time=5 * HOUR)
    assert office.states(office.run("bob", time=4 * HOUR), second) == ["running", "pending"]
    cause = office.why(second)["budget"]
    assert cause["message"].startswith("It could cost 5 CPU-hours, and project physics has 0 CPU")
    assert (cause["facts"]["kept"], cause["at"]) == (10, office.now + 6 * DAY)
    assert office.ask(r.Show(str(second)))["reason"] == "budget"
    office.turn(HOUR / 2)
    office.finish(first)
    assert office.states(second) == ["running"] and office.balance("physics") == (1, 9, 0)


def test_what_no_budget_could_pay_for_is_refused(office):
    assert "needs a time limit" in office.refusal(job(), "ann")
    assert "whole budget of project physics is 10" in office.refusal(job(time=11 * HOUR), "ann")
    assert office.states(office.run("ann", time=20 * HOUR, service_class="cheap")) == ["running"]


def test_every_attempt_is_charged_once_over_requeues_restarts_and_pruning(office):
    number = office.run("ann", cpus=2, time=2 * HOUR, service_class="cheap")
    office.turn(HOUR)
    office.ask(on(r.Requeue, number))
    office.finish(number, "stopped")
    office.restart()
    assert office.balance("physics") == (1, 2, 7)
    office.turn(HOUR)
    office.ask(on(r.Suspend, number))
    office.turn(5 * HOUR)
    office.ask(on(r.Resume, number))
    office.turn(HOUR + 10)  # with its grace
    office.finish(number, "timeout")
    office.configure(PROJECTS + '[history]\nkeep = "1s"')
    office.turn(HOUR)
    office.restart()
    assert office.store.job(number) is None and office.balance("physics") == (3, 0, 7)


def test_a_shorter_limit_does_not_wipe_out_what_was_used(office):
    number = office.run("ann", time=8 * HOUR)
    office.turn(7 * HOUR)
    office.ask(update(number, time=1), "ann")
    office.finish(number, "timeout")
    assert office.balance("physics") == (7, 0, 3)


def test_not_even_an_operator_extends_a_job_beyond_the_budget(office):
    number = office.run("ann", time=8 * HOUR)
    assert "3 CPU-hours more" in office.refusal(update(number, time=11 * HOUR))
    assert "needs a time limit" in office.refusal(update(number, time=0))
    office.ask(update(number, time=9 * HOUR))
    assert office.balance("physics") == (0, 9, 1)


def test_a_new_period_renews_the_budget_and_splits_a_job_that_spans_it(office):
    office.turn(6 * DAY - 6 * HOUR)
    spanning, waiting = (office.run("ann", time=8 * HOUR) for _ in range(2))
    office.turn(7 * HOUR)
    office.finish(spanning)
    assert office.states(waiting) == ["running"] and office.balance("physics") == (1, 8, 1)
    office.edit("set", "projects.physics.budget.period", "month")
    assert office.balance("physics")[0] == 7


def test_short_tasks_are_sent_ahead_only_as_far_as_they_are_paid_for(office):
    office.edit("set", "projects.physics.budget.cpu_hours", 3.5)
    array = office.run("ann", array="1-60", cpus=4, time=HOUR / 4)
    most = 0
    for _ in range(60):
        most = max(most, len(office.cluster.kept))
        office.turn(0.01)
        office.finish(next(n for n in office.cluster.kept if office.job(n).state == "running"))
    assert most == 3 and office.states(array) == ["completed"]


def test_weighted_units_and_gpu_hours_and_a_parents_budget(office):
    office.add_node("g1", 4, 16 << 30, (Card(), Card()))
    office.configure("""
        [accounting]
        weights = { cpus = 1, gpus = 10, memory = 0.5 }
        [projects.school]
        budget = { units = 100 }
        [projects.ml]
        parent = "school"
        members = ["ann"]
        budget = { gpu_hours = 50 }
    """)
    needs = Need("gpus", 1000), Need("memory", 4 << 30)
    first, second = (office.run("ann", needs=needs, time=4 * HOUR) for _ in range(2))
    assert office.why(second)["budget"]["facts"]["project"] == "school"
    office.turn(HOUR)
    office.finish(first)
    assert (office.balance("school"), office.balance("ml")) == ((13, 52, 35), (1, 4, 45))


def test_more_budget_or_a_reset_starts_what_waits(office):
    first, second, third = (office.run("ann", time=6 * HOUR) for _ in range(3))
    office.edit("set", "projects.physics.budget.cpu_hours", 12)
    assert office.states(second, third) == ["running", "pending"]
    office.turn(HOUR)
    office.finish(first)
    assert office.states(third) == ["pending"]
    assert "not-operator" in office.refusal(Amend((), afresh=("physics",)), "cy")
    office.ask(Amend((), afresh=("physics",)))
    assert office.states(third) == ["running"]


def test_membership_and_defaults(office):
    def project(user, **fields):
        return office.job(office.run(user, time=60, held=True, **fields)).shape.project

    assert [project(user) for user in ("bob", "dan", "eve")] == ["physics", "open", ""]
    assert project("bob", project="open") == project("bob", queue="open") == "open"
    assert "project-forbidden" in office.refusal(job(project="open"), "ann")
    office.edit("set", "users.bob.project", "open", user="bob")
    assert project("bob") == "open"
    office.edit("set", "accounting.require_project", True)
    assert "eve is a member of none" in office.refusal(job(), "eve")


def test_a_coordinator_manages_their_own_project_and_no_more(office):
    office.edit("add", "projects.open.members", "eve")
    office.edit("add", "projects.physics.members", "eve", user="cy")
    office.edit("set", "projects.physics.users.eve.max_running", 1, user="cy")
    assert office.job(office.run("eve", held=True)).shape.project == "open"  # as before
    _, second = (office.run("eve", project="physics", time=60) for _ in range(2))
    assert "User eve in project physics" in office.why(second)["project-limit"]["message"]
    assert office.ask(on(r.Cancel, second), "cy")["count"] == 1
    assert "not-owner" in office.refusal(on(r.Cancel, office.run("dan")), "cy")
    office.edit("set", "projects.physics.users.eve.max_time", "1m")
    for asked in (
        edit("set", "projects.physics.budget.cpu_hours", 99),
        edit("set", "projects.physics.users.eve.classes", ["cheap"]),
        edit("unset", "projects.physics.users.eve"),
        edit("delete", "projects.physics"),
        edit("add", "projects.open.members", "cy"),
        edit("set", "classes.cheap.charge", 0),
        edit("set", "users.cy.max_running", 9),
    ):
        assert "not-operator" in office.refusal(asked, "cy")
    office.edit("add", "cluster.operators", "cy")
    assert "not-root" in office.refusal(edit("add", "cluster.operators", "bob"), "cy")
    assert "bad-change" in office.refusal(edit("set", "hooks.prolog", "id"), "cy")


def test_weights_give_projects_queues_that_others_cannot_use(office):
    office.edit("set", "projects.open.weight", 3)
    assert office.job(office.run("dan")).queue == "open.dan"
    assert "project-forbidden" in office.refusal(job(queue="open.eve"), "eve")
    number = office.run("bob", time=60, held=True)
    office.ask(update(number, project="open"), "bob")
    assert office.job(number).queue == "open.bob"


def test_applying_the_file_never_undoes_a_command_in_silence(office):
    def physics():
        return office.cluster.config.projects["physics"]

    office.edit("add", "projects.physics.members", "eve", user="cy")
    office.edit("remove", "projects.physics.members", "ann", user="cy")
    office.edit("set", "projects.physics.budget.cpu_hours", 20)
    office.edit("create", "projects.new")
    changed = PROJECTS.replace('"bob"]', '"bob", "flo"]')
    notes = office.configure(changed)
    office.restart()
    assert (physics().members, physics().budget.cpu_hours) == (("bob", "flo", "eve"), 20)
    assert 'cy has given `projects.physics.members -= "ann"`' in notes[0] and len(notes) == 3
    assert "would-undo" in office.refusal(r.ApplyConfig(""))
    assert len(office.configure(changed, overrule=True)) == 2
    office.restart()
    assert (physics().members, physics().budget.cpu_hours) == (("ann", "bob", "flo", "eve"), 10)
    assert office.configure(changed) == [] and "new" in office.cluster.config.projects


def test_a_bad_change_changes_nothing(office):
    office.run("ann", time=60, service_class="cheap")
    before, entries = office.cluster.config, office.ask(Audit())
    for asked, words in [
        (edit("set", "projects.physics.budgte", 1), "Unknown key projects.physics.budgte"),
        (edit("set", "projects.physics.max_running", "many"), "Expected `int | null`"),
        (edit("set", "projects.physics.members.x", 1), "Expected `array`"),
        (edit("set", "projects.fysics.weight", 1), "unknown-project"),
        (edit("create", "projects.physics"), "already-exists"),
        (edit("delete", "projects.physics"), "still has job 1"),
        (edit("delete", "classes.cheap"), "still has job 1"),
        (edit("add", "projects.physics.weight", "x"), "bad-change"),
        (edit("set", "projects.physics.description", "x" * 5000), "too long"),
    ]:
        assert words in office.refusal(asked)
    office.restart()
    assert (office.cluster.config, office.ask(Audit())) == (before, entries)
