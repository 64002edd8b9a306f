"""ReFrame: a two-node test, one that takes all idle nodes, and one that must fail."""

import json
import subprocess
from pathlib import Path

SITE = {
    "systems": [
        {
            "name": "cluster",
            "hostnames": [".*"],
            "partitions": [
                {
                    "name": scheduler,
                    "scheduler": scheduler,
                    "launcher": "srun",
                    "access": ["-p main"],
                    "environs": ["builtin"],
                }
                for scheduler in ("slurm", "squeue")
            ],
        }
    ]
}
TESTS = """
import reframe as rfm
import reframe.utility.sanity as sn

class Base(rfm.RunOnlyRegressionTest):
    valid_systems = ["cluster"]
    valid_prog_environs = ["*"]
    executable = "printenv SLURMD_NODENAME"
    time_limit = "2m"

    @sanity_function
    def ran_on_the_nodes(self):
        return sn.assert_eq(sn.sorted(sn.extractall(r"^n[0-9]$", self.stdout)), self.expected)

@rfm.simple_test
class TwoNodes(Base):
    num_tasks, num_tasks_per_node, expected = 4, 2, ["n1", "n1", "n2", "n2"]

@rfm.simple_test
class AllNodes(Base):
    num_tasks, num_tasks_per_node, expected = 0, 1, ["n1", "n2"]

@rfm.simple_test
class Failing(Base):
    executable, expected = "false", ["n1"]
"""

Path("site.json").write_text(json.dumps(SITE))
Path("checks.py").write_text(TESTS)
words = ["-C", "site.json", "-c", "checks.py", "--run", "--flex-alloc-nodes=all"]
subprocess.run(["reframe", *words, "--report-file=report.json"], timeout=200)
cases = json.loads(Path("report.json").read_text())["runs"][0]["testcases"]
assert sorted((case["name"], case["result"], case["fail_phase"]) for case in cases) == [
    *[("AllNodes", "pass", None)] * 2,
    *[("Failing", "fail", "sanity")] * 2,
    *[("TwoNodes", "pass", None)] * 2,
], cases
print("ok")
