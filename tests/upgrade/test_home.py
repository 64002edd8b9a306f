"""A home that release 0.1 wrote opens whole, and its jobs carry on. See write-home.sh."""

import shutil
from pathlib import Path

from tests.faults.machines import needs_namespaces

WRITTEN = Path(__file__).with_name("home-0.1")


@needs_namespaces
def test_the_home_of_the_first_release(new_site):
    site = new_site(prefix=["unshare", "--net"])  # the name of its local socket is in the store
    shutil.copytree(WRITTEN, site.home.path)
    Path(site.home.path, "hosts/lab").rename(site.home.host)
    site.up()
    site.out("release", 6)
    site.run("wait", *range(1, 8))

    jobs = [site.json("show", number) for number in range(1, 8)]
    assert [(job["name"], job["state"], job["exit_code"], job["attempt"]) for job in jobs] == [
        ("completed", "completed", 0, 1),
        ("failed", "failed", 3, 1),
        ("in-the-spool", "failed", 7, 1),
        ("lost", "node_failed", None, 1),
        ("rerun", "completed", 0, 2),
        ("held", "completed", 0, 1),
        ("dependent", "completed", 0, 0),
    ]
    assert (jobs[5]["memory"], jobs[5]["time_limit"]) == (100 << 20, 3600)
    assert [job["id"] for job in site.json("jobs", "--all", "--search", "LE")] == [1, 2]
    assert site.wire.ask("find")["total"] == 7
    assert jobs[6]["tasks"] == {"completed": 3}
    assert [(node["name"], node["state"], node["cpus"]) for node in site.json("nodes")] == [
        ("n1", "up", 4)
    ]
