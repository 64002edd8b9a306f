"""PyTorch or JAX on two nodes, which find each other as their own guides for Slurm say."""

import os
import subprocess
import sys
from pathlib import Path

TORCH = """
import torch, torch.distributed as dist
dist.init_process_group("gloo")
total = torch.tensor([dist.get_rank() + 1])
dist.all_reduce(total)
print(f"rank {dist.get_rank()} of {dist.get_world_size()}: {total.item()}", flush=True)
dist.destroy_process_group()
"""
JAX = """
import jax
from jax.experimental.multihost_utils import process_allgather
jax.distributed.initialize()
total = process_allgather(jax.numpy.array(jax.process_index() + 1)).sum()
print(f"rank {jax.process_index()} of {jax.process_count()}: {total}", flush=True)
"""
TORCHRUN = """
head=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
srun bash -c "torchrun --nnodes 2 --node-rank \\$SLURM_NODEID --master-addr $head program.py"
"""

program, script = {"torch": (TORCH, TORCHRUN), "jax": (JAX, "srun python program.py")}[sys.argv[1]]
Path("program.py").write_text(program)
here = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "GLOO_SOCKET_IFNAME": "lo"}
words = ["sbatch", "--wait", "-t", "3", "-N2", "-o", "out", "--wrap", script]
done = subprocess.run(words, env=os.environ | here, timeout=240)
output = Path("out").read_text()
ranks = sorted(line for line in output.splitlines() if line.startswith("rank "))
assert (done.returncode, ranks) == (0, ["rank 0 of 2: 3", "rank 1 of 2: 3"]), output
print("ok")
