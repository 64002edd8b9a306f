"""The source stays easy to find one's way in: no import circle, and no crowded folder."""

import re
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

import headway
from tests import diagrams

MOST_FILES = 16


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions and under TYPE_CHECKING count."""
    graph = grimp.build_graph("headway", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports) > 100


def test_no_folder_is_crowded():
    root = Path(headway.__file__).parent
    files = (path for path in root.rglob("*.py") if path.name != "__init__.py")
    counts = Counter(str(path.parent.relative_to(root)) for path in files)
    assert {folder: count for folder, count in counts.items() if count > MOST_FILES} == {}


def test_the_state_diagrams_are_the_tables_that_the_code_uses():
    text = diagrams.PAGE.read_text()
    assert text == diagrams.redrawn(text), "run python -m tests.diagrams"


def test_the_files_that_the_architecture_names_exist():
    root = Path(headway.__file__).parent
    named = set(re.findall(r"`([\w/]+(?:\.py|/))`", diagrams.PAGE.read_text()))
    places = root, root / "scheduling", root / "scheduling/order", root.parents[1]
    assert len(named) > 40
    assert [name for name in named if not any((each / name).exists() for each in places)] == []
