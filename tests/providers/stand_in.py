"""qsub, qstat, qdel, bsub, bjobs and bkill, answering as their manuals say, with jobs on this host.

Run as `stand_in.py DIRECTORY COMMAND WORD...`. The PBS server keeps no history, and LSF forgets a
job at once. While the directory has a file `away`, the server cannot be reached.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import psutil

directory, command, words = Path(sys.argv[1]), sys.argv[2], sys.argv[3:]


def process_of(job):
    try:
        process = psutil.Process(int((directory / f"{job.partition('.')[0]}.pid").read_text()))
        return None if process.status() == psutil.STATUS_ZOMBIE else process
    except psutil.NoSuchProcess:
        return None


def submit():
    number = 1 + len(list(directory.glob("*.pid")))
    (directory / f"{number}.words").write_text(json.dumps(words))
    (script := directory / f"{number}.sh").write_text(sys.stdin.read())
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    job = subprocess.Popen(["/bin/sh", script], start_new_session=True, **quiet)
    (directory / f"{number}.pid").write_text(str(job.pid))
    return number


if (directory / "away").exists():
    (directory / "asked").touch()
    sys.exit("cannot connect to server")
elif command == "qsub":
    print(f"{submit()}.server")
elif command == "bsub":
    print(f"Job <{submit()}> is submitted to queue <normal>.")
elif command == "qstat":
    if "-x" in words:
        sys.exit("qstat: PBS is not configured to maintain job history")
    for job in words[1:]:
        if process_of(job):
            print(f"Job Id: {job}\n    Job_Name = x\n    job_state = R\n")
        else:
            print(f"qstat: Unknown Job Id {job}", file=sys.stderr)
    sys.exit(0 if all(map(process_of, words[1:])) else 153)
elif command == "bjobs":
    records = [
        {"JOBID": job}
        | ({"STAT": "RUN"} if process_of(job) else {"ERROR": f"Job <{job}> is not found"})
        for job in words[3:]
    ]
    print(json.dumps({"COMMAND": "bjobs", "JOBS": len(records), "RECORDS": records}))
elif process := process_of(words[0]):
    os.kill(process.pid, 15)
else:
    sys.exit("no such job")
