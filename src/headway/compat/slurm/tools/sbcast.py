"""sbcast: copy a file to the nodes of a running job."""

from __future__ import annotations

import errno
import os

from headway.client.attach.onlooker import Running
from headway.compat.entry import connect
from headway.compat.options import Table, honoured, refused, warned
from headway.compat.slurm import command, values
from headway.compat.slurm.command import Failure, say
from headway.compat.slurm.listings import jobs
from headway.model import hostlist
from headway.model.errors import Refused

_AS_IT_IS = "The file travels as it is, through the controller."
TABLE = Table(
    "sbcast",
    "[OPTIONS] SOURCE DEST",
    [
        honoured("-f --force", "", "Replace a file that is there."),
        honoured("-j --jobid", "ID[.STEP]", "By default the job that this runs in."),
        honoured("-w --nodelist", "HOSTS", "Only these of its nodes."),
        honoured("-p --preserve", "", "Keep the file's times. Its mode is always kept."),
        honoured("-v --verbose", "", "Tell where it has gone."),
        *command.common_options("-h --usage --help"),
        warned("-C --compress", "[TYPE]", _AS_IT_IS),
        warned("-F --treewidth --fanout", "N", _AS_IT_IS),
        warned("-s --size", "SIZE", _AS_IT_IS),
        warned("-t --timeout", "SECONDS", _AS_IT_IS),
        warned("--exclude", "PATHS", "No libraries are sent."),
        refused("--send-libs", "[yes|no]", "Copy each library by itself."),
        refused("-Z --no-allocation", "", "Files go only to the nodes of a job."),
    ],
)
complain = command.complainer("sbcast")

_VARIABLES = {"SBCAST_FORCE": "--force", "SBCAST_PRESERVE": "--preserve", "SLURM_JOB_ID": "--jobid"}


def main(argv: list[str]) -> int:
    given = command.parse(TABLE, argv, _VARIABLES)
    if len(given.operands) != 2:
        raise Failure(f"Need two file names, have {len(given.operands)} names")
    if "jobid" not in given:
        hint = "Run from within a Slurm job or use the --jobid option."
        raise Failure(f"Need a job id to run this command.  {hint}")
    source, path = given.operands[0], os.path.abspath(given.operands[1])
    if given.operands[1].endswith("/"):
        path = os.path.join(path, os.path.basename(source))
    owner, _, number = given["jobid"].partition(".")
    connection = connect("sbcast")
    job = connection.ask("show", job=owner, raw=True)
    running = Running(connection, job, values.count(number, "--jobid", 0) + 1 if number else 0)
    nodes = hostlist.expand(given.get("nodelist")) or running.nodes
    try:
        running.copy(source, path, "force" in given, "preserve" in given, nodes)
    except Refused as error:
        if error.code != "file-exists":
            raise
        raise Failure(f"File exists: {error.message} Use --force.", errno.EEXIST) from None
    except FileNotFoundError as error:
        raise Failure(f"Can't open `{source}`: {error.strerror}") from None
    if "verbose" in given:
        say(f"sbcast: jobid = {job['id']}, node_cnt = {len(nodes)}, node_list = {jobs.fold(nodes)}")
    return 0
