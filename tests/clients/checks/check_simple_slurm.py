"""simple-slurm: an array, a job that depends on it, and a late job that is listed and cancelled."""

import signal
import time
from datetime import timedelta
from pathlib import Path

from simple_slurm import Slurm


def queued(slurm):
    slurm.squeue.update_squeue()
    return slurm.squeue.jobs


def main():
    array = Slurm(array=range(3), time=timedelta(minutes=5), mem="100M", output="%A_%a.out")
    first = array.sbatch("echo", Slurm.SLURM_ARRAY_TASK_ID)
    summing = Slurm(dependency={"afterok": first}, output="sum.out", wait=True)
    summing.sbatch(f"cat {first}_*.out")
    assert Path("sum.out").read_text() == "0\n1\n2\n"

    later = Slurm(begin="now+1hour", job_name="later", cpus_per_task=2)
    job = later.sbatch("true")
    row = queued(later)[job]
    assert (row["NAME"], row["ST"], row["CPUS"]) == ("later", "PD", "2"), row
    assert row["NODELIST(REASON)"] == "(BeginTime)", row
    later.scancel.cancel_job(job)
    while job in queued(later):
        time.sleep(0.2)


if __name__ == "__main__":
    signal.alarm(240)
    main()
    print("ok")
