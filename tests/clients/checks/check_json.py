"""What --json prints, read by slurmrestapi, which is generated from Slurm's OpenAPI description.

Every value must have its type, every required key must be there, and no key may be one that
Slurm lacks.
"""

import json
import subprocess
import time

from slurmrestapi import models


def out(line):
    return subprocess.run(line, shell=True, check=True, stdout=subprocess.PIPE, text=True).stdout


def lost(given, kept, path=""):
    """The keys that did not survive being read."""
    if isinstance(given, dict):
        for key, value in given.items():
            if key in kept:
                yield from lost(value, kept[key], f"{path}.{key}")
            else:
                yield f"{path}.{key}"
    elif isinstance(given, list):
        for value, other in zip(given, kept, strict=True):
            yield from lost(value, other, path)


def main():
    ended = out("sbatch --parsable --wait -n2 --mem=100 --wrap 'srun true'").strip()
    out("! sbatch --wait --wrap 'kill $$'")
    out("sbatch --hold --array=1-4%2 --time=5 --mail-type=BEGIN,TIME_LIMIT_90 --wrap true")
    out("sbatch -N2 --exclusive --comment=x --wrap 'touch up; sleep 100'")
    out("timeout 60 sh -c 'until [ -e up ]; do sleep 0.1; done'")
    start = time.strftime("%FT%T", time.localtime(time.time() + 86400))
    out(f"scontrol create reservation start={start} duration=5 users=root nodes=n1 flags=daily")
    faults = []
    for line, key, name in (
        ("squeue -t all", "jobs", "JobInfoResp"),
        (f"scontrol show job {ended}", "jobs", "JobInfoResp"),
        ("sacct", "jobs", "SlurmdbdJobsResp"),
        ("scontrol show nodes", "nodes", "NodesResp"),
        ("scontrol show partitions", "partitions", "PartitionResp"),
        ("scontrol show reservations", "reservations", "ReservationResp"),
        ("scontrol ping", "pings", "PingArrayResp"),
    ):
        document = json.loads(out(f"{line} --json"))
        assert document[key], line
        for job in document.get("jobs", ()):  # {} stands for none, which the reader cannot take
            if job.get("job_resources") == {}:
                del job["job_resources"]
        model = getattr(models, f"V0044Openapi{name}")
        try:
            found = sorted(set(lost(document, model.from_dict(document).to_dict())))
        except ValueError as error:
            found = [str(error)]
        faults += [f"{line}: {each}" for each in found]
    assert not faults, "\n".join(faults)


if __name__ == "__main__":
    main()
    print("ok")
