"""An option is one row of a table, from which the command, Python and REST all take it."""

import json
import os
import subprocess
import sys

import click
import pytest

from headway.cli.main import click_group
from headway.client.job_options import OF_JOBS, OF_UPDATES
from tests.harness import HEADWAY, PATIENCE
from tests.web.rig import Server

# Each front end runs in a process of its own, in which the table has this one more row.
NEW_ROW = """
from headway.client import job_options, options
job_options.OF_JOBS["grace"] = job_options.Option(
    "grace", "TIME", "Between SIGTERM and SIGKILL.", "program.grace", options.seconds, float | str
)
"""
COMMAND = [sys.executable, "-c", NEW_ROW + "from headway.cli.main import main; main()"]


def test_one_new_row_reaches_the_command_python_and_rest(site):
    def said(*command):
        how = {"env": site.env, "cwd": site.dir, "text": True, "timeout": PATIENCE}
        return subprocess.check_output(command, **how)

    def grace_of(job):
        return site.wire.ask("show", job=str(job).strip(), raw=True)["record"]["program"]["grace"]

    assert grace_of(said(*COMMAND, "submit", "--hold", "--grace", "1m", "--", "true")) == 60
    assert "Between SIGTERM and SIGKILL." in said(*COMMAND, "run", "--help")
    call = "import headway; print(headway.connect().submit(['true'], hold=True, grace=7).id)"
    assert grace_of(said(sys.executable, "-c", NEW_ROW + call)) == 7
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*COMMAND, "web", "--port", "0"], env=site.env, **pipes) as process:
        try:
            web = Server(site, process)
            body = {"command": ["true"], "hold": True, "grace": "2m"}
            assert grace_of(web.http.post("/api/v1/jobs", json=body).json()["id"]) == 120
            schemas = web.get("/api/v1/openapi.json").json()["components"]["schemas"]
            assert "SIGKILL" in json.dumps(schemas["NewJob"]["properties"]["grace"])
            web.stop()
        finally:
            process.kill()


def test_a_value_may_begin_with_a_dash(site):
    job = int(site.out("submit", "--hold", "--priority=-5", "--name=-x", "--", "true"))
    assert [(each.priority, each.name) for each in site.api.jobs([job])] == [(-5, "-x")]
    site.out("update", job, "--priority", "-7", "--name", "--y")
    assert [(each.priority, each.name) for each in site.api.jobs([job])] == [(-7, "--y")]


@pytest.mark.parametrize(("command", "table"), [("submit", OF_JOBS), ("update", OF_UPDATES)])
def test_every_option_with_a_value_takes_one_that_begins_with_a_dash(command, table):
    valued = [each for each in table.values() if each.metavar]
    headway_command = click_group()
    found = headway_command.get_command(click.Context(headway_command), command)
    given = found.make_context(command, [*(f"{each.flag}=-1" for each in valued), "1"]).params
    assert {given[each.name] for each in valued} <= {"-1", ("-1",)}


@pytest.mark.parametrize("closed", [">&-", "<&- >&- 2>&-"])
@pytest.mark.parametrize("command", [f"{HEADWAY} submit --hold -- true", "sbatch -H --wrap true"])
def test_a_closed_stream_is_no_obstacle(site, command, closed):
    path = f"{site.home.path}/bin:{os.environ['PATH']}"
    how = {"env": site.env | {"PATH": path}, "cwd": site.dir, "capture_output": True}
    done = subprocess.run(["sh", "-c", f"{command} {closed}"], **how)
    assert (done.returncode, done.stderr, len(site.api.jobs())) == (0, b"", 1)
