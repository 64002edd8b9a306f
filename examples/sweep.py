"""Try several settings side by side from Python, and report the best."""

import sys

import headway

TRIAL = "import sys; rate = float(sys.argv[1]); print((rate - 0.3) ** 2)"
RATES = [0.1, 0.2, 0.3, 0.4, 0.5]

with headway.connect() as cluster:
    jobs = cluster.submit_many(
        headway.JobSpec([sys.executable, "-c", TRIAL, rate], name=f"rate-{rate}", time="1m")
        for rate in RATES
    )
    cluster.wait(jobs)
    losses = {rate: float(job.logs()) for rate, job in zip(RATES, jobs, strict=True)}
    print("best rate:", min(losses, key=losses.__getitem__))
