"""fair-scheduler.xml, from its text to the decisions of the scheduler."""

import pytest

from headway.cli.admin.config_import import convert
from headway.compat.yarn import values
from headway.model import config
from headway.model.errors import Forbidden, Invalid
from headway.scheduling.queues import access
from headway.scheduling.resources import amounts
from tests.harness import SHARED, needs_shared
from tests.scheduling.rig import GIB, Rig, vectors

SAMPLE = """<?xml version="1.0"?>
<allocations>
  <defaultQueueSchedulingPolicy>DRF</defaultQueueSchedulingPolicy>
  <queueMaxAMShareDefault>0.5</queueMaxAMShareDefault>
  <defaultFairSharePreemptionTimeout>90</defaultFairSharePreemptionTimeout>
  <queue name="root">
    <aclSubmitApps> </aclSubmitApps>
    <maxRunningApps>7</maxRunningApps>
    <queue name="physics">
      <weight>3.0</weight>
      <aclSubmitApps>ann,bob staff</aclSubmitApps>
      <allowPreemptionFrom>false</allowPreemptionFrom>
      <pool name="theory">
        <schedulingMode>fifo</schedulingMode>
        <minResources>2048 mb, 2 vcores</minResources>
        <maxResources>vcores=6, yarn.io/gpu=1, fpga=2</maxResources>
        <wieght>2</wieght>
      </pool>
    </queue>
    <queue name="students" type="parent">
      <aclSubmitApps> students</aclSubmitApps>
      <maxChildResources>25%</maxChildResources>
      <fairSharePreemptionThreshold>7</fairSharePreemptionThreshold>
    </queue>
  </queue>
  <user name="ann"><maxRunningApps>30</maxRunningApps></user>
  <userMaxAppsDefault>5</userMaxAppsDefault>
  <queuePlacementPolicy>
    <rule name="specified" create="false"/>
    <rule name="nestedUserQueue"><rule name="primaryGroup" create="false"/></rule>
    <rule name="default" queue="root.physics.theory"/>
  </queuePlacementPolicy>
</allocations>
"""


def imported(text):
    data = text.encode() if isinstance(text, str) else text
    toml, conversion = convert(data, "fair-scheduler.xml")
    return config.parse(toml), conversion


def queue(inside):
    return f'<allocations><queue name="a">{inside}</queue></allocations>'


@pytest.mark.parametrize(("given", "expected"), vectors("resource_text"))
def test_resource_text(given, expected):
    text = queue("<{0}Resources>{1}</{0}Resources>".format(given["role"], given["text"]))
    if expected == "error":
        with pytest.raises(Invalid, match="line 1: maxResources must be"):
            imported(text)
        return
    written = getattr(imported(text)[0].queues["a"], given["role"])
    cluster = [given["cluster"]["vcores"], given["cluster"]["memory-mb"] << 20, 0]
    found = dict(amounts.resolve(written, amounts.BUILT_IN, cluster))
    unnamed = 0 if given["role"] == "min" else None
    memory = found[amounts.MEMORY] >> 20 if amounts.MEMORY in found else unnamed
    if "%" in given["text"] and memory is None:  # no maximum, which is all of the cluster
        memory = given["cluster"]["memory-mb"]
    assert {"memory-mb": memory, "vcores": found.get(amounts.CPUS, unnamed)} == expected


def test_settings_are_carried_over_and_the_rest_are_listed():
    policy, conversion = imported(SAMPLE)
    physics, theory, students = policy.queues.values()
    assert (policy.sharing.order, policy.sharing.resource) == ("drf", "memory")
    assert (physics.weight, physics.order, physics.preemptible) == (3, "drf", False)
    assert (theory.order, theory.min) == ("fifo", {"cpus": 2, "memory": "2048M"})
    assert theory.max == {"cpus": 6, "gpus": 1}
    assert students.parent and students.max_per_child["cpus"] == "25%"
    assert (students.fair_share_threshold, policy.preemption.fair_share_timeout) == (1, 90)
    assert (policy.users["ann"].max_running, policy.sharing.each_user.max_running) == (30, 5)
    assert [each[:2] for each in conversion.dropped] == [
        ("line 4", "queueMaxAMShareDefault"),
        ("line 8", "maxRunningApps"),
        ("line 16", "maxResources"),
        ("line 17", "wieght"),
    ]


def test_the_rules_and_lists_place_jobs_as_they_did():
    policy = imported(SAMPLE)[0]
    assert access.place(policy, "bob", ["users"], "nowhere") == "physics.theory"
    assert access.place(policy, "cy", ["users", "staff"], "") == "physics.theory"
    assert access.place(policy, "d.e", ["students"], "") == "students.d_dot_e"
    with pytest.raises(Forbidden):
        access.place(policy, "cy", ["students"], "root.physics.theory")


def test_imported_weights_share_out_memory():
    text = queue("<weight>3</weight>").replace("</all", '<queue name="b"/></all')
    rig = Rig(convert(text.encode(), "")[0], [64])
    for name in "ab":
        rig.submit(tasks=100, queue=name, use={"memory": 8 * GIB})
    rig.schedule()
    assert (rig.usage("a"), rig.usage("b")) == (6, 2)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" ", []),
        ("", []),
        (" * ", ["*"]),
        ("ann,bob", ["ann", "bob"]),
        (" staff, wheel", ["@staff", "@wheel"]),
        ("ann staff", ["ann", "@staff"]),
        ("\n    ann,bob\n  ", ["ann", "bob"]),
    ],
)
def test_access_lists(text, expected):
    assert values.access_list(text) == expected


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbf" + SAMPLE.encode(),
        SAMPLE.replace("\n", "\r\n").encode(),
        SAMPLE.encode("utf-16"),
        SAMPLE.replace(">3.0<", ">\n 3 <!-- was 2 -->\n<").encode(),
        SAMPLE.replace("2048 mb, 2 vcores", "<![CDATA[2VCORES,2048.5\xa0MB]]>").encode(),
    ],
    ids=["bom", "crlf", "utf-16", "comment", "cdata"],
)
def test_an_untidy_file_gives_the_same(data):
    assert imported(data)[0] == imported(SAMPLE)[0]


BOMB = "".join(f'<!ENTITY e{n} "{f"&e{n - 1};" * 10}">' for n in range(1, 12))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f'<!DOCTYPE a [<!ENTITY e0 "x">{BOMB}]>' + queue("&e11;"), "entities"),
        ('<!DOCTYPE a [<!ENTITY e SYSTEM "other.xml">]>' + queue("&e;"), "entities"),
        ('<!DOCTYPE a SYSTEM "other.dtd">' + queue("<weight>1&e;</weight>"), "entities"),
        ("<allocations>" + '<queue name="a">' * 100_000, "nested more than 32"),
        (queue(" " * (4 << 20)), "limit of 4M"),
        (queue("\n\n<weight>"), "line 3: This is not valid XML: mismatched tag"),
        ('<?xml version="1.0" encoding="none"?><allocations/>', "not valid XML"),
        ("<configuration/>", "not <allocations>"),
        (queue("<weight>1,5</weight>"), "weight must be a number, 0 or more, not '1,5'"),
        (queue("<weight>NaN</weight>"), "weight must be"),
        (queue("<maxResources>101%</maxResources>"), "at most 100%"),
        (queue("<maxResources>1 mb, 2 mb</maxResources>"), "must be like"),
        (queue('<queue name="b.c"/>'), "no dot"),
        (queue('<queue name=" "/>'), "has no name"),
        (queue('<queue name="b&#x9b;"/>'), "control character"),
        (queue('</queue><queue name="root">'), "beside it"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_file_is_refused_with_the_cause(text, said):
    with pytest.raises(Invalid, match=said):
        imported(text)


@needs_shared
def test_the_samples():
    policy, conversion = imported((SHARED / "data/yarn/nested-with-placement.xml").read_bytes())
    assert {name: each.weight for name, each in policy.queues.items()} == {
        "azkaban": 20,
        "zeepelin": 70,
        "default": 10,
    }
    assert access.place(policy, "heros", ["azkaban"], "") == "azkaban"
    assert len(conversion.dropped) == 9
    policy, conversion = imported((SHARED / "data/yarn/per-user-limits.xml").read_bytes())
    assert policy.queues["spark"].max == {"cpus": 744, "memory": "3268608M"}
    assert len(policy.users) == 7 and not conversion.dropped
    assert [each.place for each in conversion.notes if "everybody" in each.text] == [
        "line 9",
        "line 27",
    ]
