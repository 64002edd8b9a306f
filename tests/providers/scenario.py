"""What a provider of every type must get through, on a cluster with no nodes of its own."""

import contextlib
import re
from collections import Counter

import psutil

from headway.controller.store.database import Database
from headway.controller.store.records import Settings
from headway.controller.store.store import Store
from headway.protocol import invitation
from tests.harness import GATE, eventually, is_alive, until

PATIENCE = 240


def configuration(kind, extra=""):
    return f"""
        [cluster]
        node_timeout = "6s"
        [providers.lent]
        type = "{kind}"
        max = 2
        cpus = 2
        time = "20m"
        idle = "1s"
        poll = "1s"
        {extra}"""


def provider(site):
    (only,) = site.wire.ask("status")["providers"]
    return only


def allocations(site):
    return {each["node"]: each["id"] for each in provider(site)["allocations"]}


def command_lines():
    found = {}
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            found[process] = process.cmdline()
    return found


def keys_on_command_lines():
    """Of the clusters whose invitations show there, as other tests' may."""
    text = " ".join(word for words in command_lines().values() for word in words)
    tokens = re.findall(r"hw1-[\w-]{100,}", text)
    return {invitation.read(token).controller_key for token in tokens}


def run_an_array_through_a_kill(site, tasks, kill_allocation):
    """The first four tasks fill both nodes and wait, so that the kill finds work in progress."""
    text = f"""
        n=$HEADWAY_TASK_INDEX
        if [ $n -le 4 ]; then
            for old in $(cat pid.$n 2>/dev/null); do kill -0 $old && echo $n >> twice; done
            echo $$ > pid.$n; echo $HEADWAY_NODE $$ >> began; {GATE}
        fi
        echo $n >> done"""
    array = site.sh(text, array=f"1-{tasks}", output="/dev/null")
    eventually(lambda: len(site.read("began").splitlines()), 4, PATIENCE)
    nodes = site.wire.ask("nodes")["nodes"]
    assert sorted((n["name"], n["cpus"], n["provider"]) for n in nodes) == [
        ("lent-1", 2, "lent"),
        ("lent-2", 2, "lent"),
    ]
    with contextlib.closing(Database(site.home.store)) as database:
        settings = Store(database).records("cluster", Settings)["settings"]
    assert settings.public_key not in keys_on_command_lines()
    victims = [line.split()[1] for line in site.read("began").splitlines() if "lent-1" in line]

    kill_allocation(allocations(site)["lent-1"])

    until(lambda: not any(map(is_alive, victims)))
    eventually(lambda: len(site.read("began").splitlines()), 6, PATIENCE)
    site.open_gate()
    assert array.wait(timeout=PATIENCE).state == "completed"
    assert sorted(map(int, site.read("done").split())) == list(range(1, tasks + 1))
    assert site.read("twice") == ""
    first = [site.wire.ask("show", job=f"{array.id}_{index}") for index in range(1, 5)]
    assert Counter(task["attempt"] for task in first) == {1: 2, 2: 2}
    assert sum("The allocation of lent-1 has ended." in str(task) for task in first) == 2
    eventually(lambda: (site.wire.ask("nodes")["nodes"], allocations(site)), ([], {}), PATIENCE)
    (site.dir / "gate").unlink()


def take_down_with_a_job_running(site):
    """Gives that job, which is queued again."""
    job = site.sh(f"echo $$ > last; {GATE}")
    pid = until(lambda: site.read("last"), PATIENCE)
    site.out("down")
    assert not is_alive(pid)
    return job
