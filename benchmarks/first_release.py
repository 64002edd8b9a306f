"""Release 0.1's own benchmarks, run on that release and on this checkout in turns.

Usage: python benchmarks/first_release.py [ROUNDS]
"""

import json
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from statistics import median

import rig

from tests import installing

MOST = 1.1


def installed(source, prefix):
    """Gives its interpreter, which borrows what the benchmarks need from this environment."""
    python = installing.install(source, prefix) / "python"
    subprocess.run([python, "-m", "compileall", "-q", prefix], check=True)
    packages = Path(prefix, "lib", installing.VERSION, "site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return python


def main():
    rig.heading()
    traces = sorted((rig.ROOT.parent / "shared/data/swf").glob("KTH*"))
    with rig.first_release() as old, tempfile.TemporaryDirectory() as folder:
        if not old:
            rig.row("Against release 0.1", "skipped: git's history does not reach it", "", None)
            return
        pythons = installed(rig.ROOT, f"{folder}/new"), installed(old, f"{folder}/old")
        words = [rig.ROOT / "benchmarks/peers/release_run.py", f"{old}/benchmarks", *traces]
        rounds = [
            [json.loads(subprocess.check_output([python, *words])) for python in pythons]
            for _ in range(int(sys.argv[1]) if sys.argv[1:] else 5)
        ]
    for name in rounds[0][0]:
        ours, theirs = (median(each[side][name] for each in rounds) for side in (0, 1))
        figures = f"{ours:,.4g}; release 0.1 {theirs:,.4g}: {ours / theirs:.2f}"
        rig.row(name, figures, f"at most {MOST}", ours <= MOST * theirs)


if __name__ == "__main__":
    main()
