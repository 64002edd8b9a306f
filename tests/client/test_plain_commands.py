"""The commands that start without Click must read their words as Click does."""

import random
import subprocess
import sys

import click
import pytest

from headway.cli import main, plain
from headway.cli.group import for_click

WORDS = ("--", "-", "-x", "12", "job.sh", "", "a=b", "running", "--help", "--json=1", "--nam")


@pytest.mark.parametrize("name", main._PLAIN)
def test_whatever_is_read_plainly_means_the_same_to_click(name):
    command, chance, read = main._load(name), random.Random(1), 0
    assert isinstance(command, plain.Command)
    flags = [each.word for each in command.parameters if each.is_option]
    theirs = for_click(command)
    for _ in range(1500):
        flag = chance.choice(flags)
        pool = (*WORDS, flag, flag, f"{flag}=failed", f"{flag}=", *chance.choices(flags, k=4))
        words = chance.choices(pool, k=chance.randrange(6))
        if (values := command.read(words)) is not None:
            read += 1
            assert values == theirs.make_context(name, words[:], click.Context(theirs)).params, (
                words
            )
    assert read > 100


def test_a_plain_command_line_imports_neither_click_nor_the_model(new_site):
    site = new_site().up()
    for words in (["submit", "--hold", "--", "true"], ["jobs"], ["show", "1"]):
        command = [sys.executable, "-X", "importtime", "-m", "headway", *words]
        done = subprocess.run(command, env=site.env, cwd=site.dir, capture_output=True, text=True)
        loaded = {line.split()[-1] for line in done.stderr.splitlines()}
        assert done.returncode == 0 and done.stdout and "headway.client.wire" in loaded
        assert not loaded & {"click", "inspect", "msgspec", "headway.model.jobs"}
