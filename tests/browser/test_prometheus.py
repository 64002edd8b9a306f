"""A real Prometheus scrapes /metrics, configured as the manual says."""

import socket
import subprocess
from contextlib import suppress

import httpx
import pytest

from tests.harness import eventually
from tests.installing import CHECKOUT

PROMETHEUS = CHECKOUT / ".venv-prometheus/bin/prometheus"


@pytest.mark.skipif(not PROMETHEUS.exists(), reason="`make test-browser` fetches Prometheus")
def test_prometheus_scrapes_the_metrics(site, web):
    site.running(cpus=3)
    site.sh("true", array="1-5", hold=True)
    (site.dir / "token").write_text(site.out("token"))
    config = (CHECKOUT / "docs/web.md").read_text().split("```yaml\n")[1].partition("```")[0]
    config = config.replace("/etc/prometheus/headway-token", str(site.dir / "token"))
    config = config.replace("localhost:8642", web.url.removeprefix("http://"))
    (site.dir / "prometheus.yml").write_text(f"global: {{ scrape_interval: 1s }}\n{config}")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"

    def value(query):
        with suppress(httpx.HTTPError, ValueError, IndexError):
            answer = httpx.get(
                f"http://{address}/api/v1/query", params={"query": query}, trust_env=False
            )
            return float(answer.json()["data"]["result"][0]["value"][1])

    command = [PROMETHEUS, f"--web.listen-address={address}", "--log.level=error"]
    with subprocess.Popen(command, cwd=site.dir) as prometheus:
        try:
            eventually(lambda: value('up{job="headway"}'), 1)
            assert value('headway_jobs{state="pending"}') == 5
            assert value("headway_booked_cpus / headway_capacity_cpus") == 3 / 8
            assert value("histogram_quantile(0.5, headway_job_wait_seconds_bucket)") > 0
        finally:
            prometheus.terminate()
