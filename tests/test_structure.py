"""The source stays easy to find one's way in: no import circle, and no crowded folder."""

from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

import headway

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
