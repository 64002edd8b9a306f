import json

import pytest
from click.testing import CliRunner

import headway
from headway.cli.cluster.simulate import simulate


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working directory, with a home in which no cluster runs."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HEADWAY_HOME", str(tmp_path / "no-cluster"))
    return tmp_path


@pytest.fixture
def write(folder):
    def write(content, name="trace"):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return write


@pytest.fixture
def read(write):
    return lambda content, **how: headway.read_trace(write(content), **how)


@pytest.fixture
def command(folder):
    """`headway simulate` within this process, which saves starting Python each time."""
    return lambda *words: CliRunner().invoke(simulate, map(str, words), catch_exceptions=False)


@pytest.fixture
def figures(command):
    return lambda *words: json.loads(command(*words, "--json").stdout)
