"""PSI/J: a job on two nodes, a failure, and a job that is listed and cancelled."""

import signal
from datetime import timedelta
from pathlib import Path

from psij import Job, JobAttributes, JobExecutor, JobSpec, JobState, ResourceSpecV1
from psij.executors.batch.slurm import SlurmExecutorConfig


def submit(executor, script, **more):
    attributes = JobAttributes(duration=timedelta(minutes=5), queue_name="main")
    job = Job(JobSpec("/bin/sh", ["-c", script], name="two words", attributes=attributes, **more))
    executor.submit(job)
    return job


def main(folder):
    config = SlurmExecutorConfig(queue_polling_interval=1, initial_queue_polling_delay=0)
    executor = JobExecutor.get_instance("slurm", config=config)

    resources = ResourceSpecV1(node_count=2, processes_per_node=2, memory=1 << 28)
    output = folder / "nodes.txt"
    wide = submit(
        executor, "echo $SLURMD_NODENAME", resources=resources, launcher="srun", stdout_path=output
    )
    assert wide.wait().state == JobState.COMPLETED, wide.status
    assert sorted(output.read_text().split()) == ["n1", "n1", "n2", "n2"]

    failed = submit(executor, "exit 3").wait()
    assert (failed.state, failed.exit_code) == (JobState.FAILED, 3), failed

    endless = submit(executor, "sleep 200")
    endless.wait(target_states=[JobState.ACTIVE])
    assert endless.native_id in executor.list()
    endless.cancel()
    assert endless.wait().state == JobState.CANCELED, endless.status


if __name__ == "__main__":
    signal.alarm(240)
    main(Path.cwd())
    print("ok")
