"""Reports, the audit trail and private jobs."""

import msgspec
import pytest

from headway.client import accounting
from headway.controller.store import copying
from headway.controller.store.locations import open_database
from headway.controller.store.store import Store
from headway.model.jobs import Dependency, Need
from headway.model.nodes import Card, CardUse, Load
from headway.protocol import link
from headway.protocol import requests as r
from headway.protocol.accounting import Audit, ListProjects, Report
from headway.protocol.monitoring import Events, Occupancy, Summary
from headway.protocol.typed import accounting as views
from tests.site.office import DAY, HOUR, NEW_YEAR, job, on, update
from tests.store.server import postgres, url  # noqa: F401

PROJECTS = (
    '[projects.a]\nmembers = ["ann"]\ncoordinators = ["cy"]\n[projects.b]\nmembers = ["bob"]\n'
)


def a_history(office):
    """Ann's job spans a midnight, and Bob's waits for it for 2 h."""
    office.add_node("g1", 2, 8 << 30, (Card(),))
    office.configure(PROJECTS)
    office.turn(DAY - HOUR)
    needs = Need("gpus", 1000), Need("memory", 4 << 30)
    anns = office.run("ann", name="=idle", cpus=2, needs=needs)
    bobs = office.run("bob", on=("g1",))
    for busy in (0.2, 0.4):
        office.say("g1", link.Heartbeat(0, None, Load(cards=(CardUse(busy),))))
    office.turn(2 * HOUR)
    office.finish(anns, cpu_seconds=HOUR, peak_memory=1 << 30)
    office.turn(HOUR)
    office.finish(bobs, cpu_seconds=HOUR)
    office.turn(2 * DAY)


def test_a_report_gives_use_waits_efficiency_and_waste(office):
    a_history(office)
    found = office.ask(Report(NEW_YEAR, by=("project",), wasteful=5))
    msgspec.convert(found, views.Report)
    a, b = found["rows"]
    sums = a["cpu_hours"], a["gpu_hours"], a["charged_units"], b["mean_wait"]
    assert sums == pytest.approx((4, 2, 4, 2 * HOUR))
    parts = [a[f"{each}_efficiency"] for each in ("cpu", "memory", "gpu")]
    assert parts == pytest.approx([0.25, 0.25, 0.3]) and b["gpu_efficiency"] is None
    (worst,) = found["wasteful"]
    assert worst["wasted_hours"] == pytest.approx(2 * 0.7 * 6)  # of the only card, so of 6 CPUs
    assert accounting.as_csv(["name", "jobs"], [worst]) == "name,jobs\n'=idle,1\n"
    days = office.ask(Report(NEW_YEAR, by=(), period="day"))["rows"]
    assert [(each["period"], each["jobs"], each["cpu_hours"]) for each in days] == [
        ("2030-01-01", 1, 2),
        ("2030-01-02", 1, 3),
    ]


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_totals_and_the_audit_trail_outlast_pruning(office, kind, request):
    a_history(office)
    if kind == "postgresql":
        database = open_database(request.getfixturevalue("url"))
        request.addfinalizer(database.close)
        with database.transaction():
            copying.copy_tables(office.store.database, database)
        office.store = Store(database)
        office.restart()
    questions = [
        Report(NEW_YEAR, by=("user", "project", "queue", "class"), period="day"),
        Report(NEW_YEAR + DAY, period="quarter", projects=("a",)),
        Report(0, NEW_YEAR + DAY),
        r.Usage(0),
    ]
    before = [office.ask(each) for each in questions]
    for keep, left in ((2 * DAY + 60, 1), (1, 0)):  # the second adds to the same days
        office.configure(PROJECTS + f'[history]\nkeep = "{keep}s"')
        office.restart()
        assert len(office.ask(r.ListJobs(ended_since=0))["jobs"]) == left
        assert [office.ask(each) for each in questions] == before
    assert len(office.ask(Audit(about="KEEP = "))["entries"]) == 2
    assert office.ask(Audit(about="%"))["entries"] == []


def test_the_audit_trail_says_who_changed_what(office):
    office.configure(PROJECTS)
    own, other = office.run("ann", held=True), office.run("ann", held=True)
    office.ask(on(r.Cancel, own), "ann")
    office.ask(update(other, priority=3), "cy")
    office.edit("set", "projects.a.budget.units", 5)
    office.ask(r.ChangeNodes(("n1",), "drain", "new disk"))
    made = office.ask(r.NewToken(60), "bob")
    office.ask(r.RevokeToken(made["token"]))
    assert "not-operator" in office.refusal(r.ChangeNodes(("n1",), "resume"), "bob")
    office.restart()
    office.ask(r.ChangeNodes(("n1",), "resume"))
    page = office.ask(Audit())
    msgspec.convert(page, views.AuditPage)
    told = [
        " ".join(map(each.get, ("user", "action", "subject", "detail"))) for each in page["entries"]
    ]
    assert "+[projects.a]" in told.pop() and told[::-1] == [
        'cy update job 2 of ann changes={"priority": 3}',
        "root change project a projects.a.budget.units = 5",
        'root drain node n1 reason="new disk"',
        f"bob new-token token {made['id']} seconds=60.0",
        f"root revoke-token token {made['id']} of bob ",
        "root resume node n1 ",
    ]
    first = office.ask(Audit(user="root", limit=3))
    assert len(office.ask(Audit(user="root", cursor=first["next"]))["entries"]) == 2
    assert "not-operator" in office.refusal(Audit(), "cy")


@pytest.mark.parametrize("private", [False, True])
def test_with_private_jobs_no_answer_tells_of_another_users_job(office, private):
    office.configure(f"[cluster]\nprivate_jobs = {str(private).lower()}\n" + PROJECTS)
    office.cluster.last_job = 7700
    cursor = office.ask(Events())["cursor"]
    ended = office.run("ann", name="secret")
    office.turn(60)
    office.finish(ended)
    running = office.run("ann", name="secret", cpus=3, time=HOUR)
    waiting = office.run("ann", name="secret", cpus=4, time=HOUR)
    office.turn(DAY)
    own = office.run("bob", time=9 * HOUR)
    listings = [
        r.ListJobs(ended_since=0),
        r.ListJobs(r.Selector(users=("ann",))),
        r.ListJobs(r.Selector((str(running),)), raw=True),
        Summary(listed=9),
        Occupancy(),
        Events(cursor, 0),
        r.Plan(),
        r.ListNodes(),
        r.ListQueues(),
        r.Usage(0),
        r.Why(str(own)),
        Report(0, wasteful=9),
        ListProjects(),
    ]
    for asked in listings:
        answer = msgspec.json.encode(office.ask(asked, "bob")).decode()
        marks = '"ann"', "secret", *(f"{n}{end}" for n in (running, waiting) for end in ",]")
        assert any(mark in answer for mark in marks) != private, asked

    def about(number):
        dependent = job().jobs[0]
        after = (Dependency("any", number),)
        return [
            *(kind(str(number)) for kind in (r.Show, r.Why, r.ShowScript)),
            r.Wait((str(number),), patience=0),
            r.WaitStep(number, 1, 1),
            r.AskHost("n1", "slots", str(number)),
            on(r.Cancel, number),
            r.DryRun(msgspec.structs.replace(dependent, after=after)),
        ]

    for real, unreal in zip(about(running), about(7799), strict=True):
        answers = [str(office.reply(each, "bob")) for each in (real, unreal)]
        assert (answers[0].replace(str(running), "7799") == answers[1]) == private, real
    for user in ("ann", "cy", "root"):
        assert running in [each["id"] for each in office.ask(r.ListJobs(), user)["jobs"]]
