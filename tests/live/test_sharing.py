"""Queues, shares and preemption on a live cluster of 8 CPUs."""

from tests.harness import GATE, eventually, until


def usage(site):
    return {q.name: q.usage["cpus"] for q in site.api.queues() if q.usage.get("cpus")}


def test_backlogged_queues_settle_at_their_weights(site):
    site.configure("[queues.big]\nweight = 3\n[queues.small]\nweight = 1")
    small = site.sh(
        f"[ $HEADWAY_TASK_INDEX -gt 8 ] && exec sleep 100; {GATE}", array="1-50", queue="small"
    )
    eventually(lambda: usage(site), {"small": 8})
    site.sh("sleep 100", array="1-50", queue="big")
    site.open_gate()
    eventually(lambda: small.info().tasks.get("completed"), 8)
    assert usage(site) == {"big": 6, "small": 2}
    queues = {each["name"]: each for each in site.json("queues")}
    assert [queues[name]["fair_share"]["cpus"] for name in ("big", "small")] == [6, 2]
    assert "fair share 2 CPUs" in site.out("show", small.id)
    assert "6 CPUs" in site.out("queues")


def test_a_queue_below_its_minimum_preempts_and_the_victims_complete(site):
    site.configure(
        '[preemption]\nenabled = true\ngrace = "1s"\n'
        '[queues.urgent]\nmin = { cpus = 4 }\nmin_share_timeout = "1s"\n[queues.bulk]'
    )
    bulk = site.sh(f"trap '' TERM; touch up.$HEADWAY_TASK_INDEX; {GATE}", array="1-8", queue="bulk")
    until(lambda: len(list(site.dir.glob("up.*"))) == 8)
    urgent = site.sh("true", cpus=4, queue="urgent").wait()
    assert urgent.started_at - urgent.submitted_at >= 2  # the time-out, and then the grace
    site.open_gate()
    assert bulk.wait().tasks == {"completed": 8}
    victims = [task for task in site.api.jobs([bulk], tasks=True) if task.attempt == 2]
    assert len(victims) == 4
    assert f"made way for job {urgent.id}" in site.out("show", victims[0].label)


def test_a_limit_is_named_and_a_job_can_move_to_another_queue(site):
    site.configure("[queues.tight]\nmax = { cpus = 1 }\n[queues.roomy]")
    site.running(queue="tight")
    job = site.sh("true", queue="tight")
    assert "tight" in site.out("why", job.id)
    (site.dir / "new.toml").write_text("[queues.roomy]")
    assert "tight" in site.refusal("config", "apply", "new.toml")
    job.update(queue="roomy")
    assert (job.wait().state, job.info().queue) == ("completed", "roomy")


def test_usage_adds_up_what_was_booked(site):
    site.configure("[queues.counted]")
    ended = site.sh("sleep 0.2", cpus=3, memory="1G", queue="counted").wait()
    (row,) = [each for each in site.json("usage", "--by", "queue") if each["queue"] == "counted"]
    hours = (ended.ended_at - ended.started_at) / 3600
    assert row["jobs"] == 1
    assert abs(row["cpu_hours"] - 3 * hours) + abs(row["memory_gb_hours"] - hours) < 1e-9
    assert 0 <= row["cpu_efficiency"] < 0.5
    assert "counted" in site.out("usage")
