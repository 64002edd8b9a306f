"""A damaged file gives a sound configuration or a refusal, and never another error."""

import random
import re

import pytest

from headway.cli.admin.config_import import convert
from headway.model.errors import Invalid
from tests.importing import test_slurm_conf, test_yarn

ODD = [
    "",
    "0",
    "-1",
    "9" * 40,
    "1e999",
    "²",
    "\0",
    "\\",
    '"',
    "%",
    "[1-",
    ":",
    ",",
    ".",
    "root",
    " ",
]


@pytest.mark.parametrize(
    "sample", [test_yarn.SAMPLE, test_slurm_conf.SAMPLE], ids=["yarn", "slurm"]
)
def test_damaged_files(sample, tmp_path):
    chance, refused = random.Random(1), 0
    words = re.findall(r"\w+|\W", sample)
    for _ in range(600):
        damaged, lines = words[:], sample.splitlines(keepends=True)
        if chance.random() < 0.3:
            lines.insert(chance.randrange(len(lines)), lines.pop(chance.randrange(len(lines))))
            damaged = lines
        else:
            for _ in range(chance.randint(1, 2)):
                damaged[chance.randrange(len(words))] = chance.choice(chance.choice([ODD, words]))
        try:
            convert("".join(damaged).encode(), str(tmp_path / "file"))
        except Invalid:
            refused += 1
    assert 50 < refused < 550
