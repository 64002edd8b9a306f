"""The state diagrams of docs/architecture.md, from the tables that the code uses."""

import re
from pathlib import Path

from headway.cluster.jobs import states as jobs
from headway.cluster.nodes import states as nodes

PAGE = Path(__file__).parents[1] / "docs/architecture.md"


def diagram(first, edges):
    lines = [f"[*] --> {first}", *(f"{old} --> {new}: {why}" for old, new, why in edges)]
    return "".join(f"    {line}\n" for line in lines)


def redrawn(text):
    of_nodes = ((old, new, event) for (old, event), new in nodes.TRANSITIONS.items())
    drawings = [
        diagram("pending", ((*edge, why) for edge, why in jobs.TRANSITIONS.items())),
        diagram("open", of_nodes),
    ]
    text = re.sub(r"(stateDiagram-v2\n)[^`]*", lambda found: found[1] + drawings.pop(0), text)
    assert not drawings, "a diagram is missing"
    return text


if __name__ == "__main__":
    PAGE.write_text(redrawn(PAGE.read_text()))
