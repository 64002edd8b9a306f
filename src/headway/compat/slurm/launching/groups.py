"""A step on the components of a heterogeneous job. Its tasks are counted across all of them."""

from __future__ import annotations

import shlex

from headway.compat.options import Given, Table
from headway.compat.slurm.requests import components, shapes, step_shapes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from headway.protocol.typed import drafts
    from headway.protocol.typed.views import JobView


def plan(
    table: Table, typed: list[Given], job: JobView
) -> tuple[drafts.Shape, list[str], list[str]]:
    """Its shape, the node of each task if there are several groups, and its command."""
    groups = [
        (given, components.view_of(job, place))
        for usual, given in enumerate(typed)
        for place in components.chosen(given.get("het-group", str(usual)), job)
    ]
    own = [step_shapes.inside(table, _sized(given, view), view, False) for given, view in groups]
    if len(groups) == 1:
        return own[0], [], typed[0].operands
    nodes: list[str] = []
    lines = []
    for (given, _), shape in zip(groups, own, strict=True):
        names = list(dict.fromkeys([*shape["include"], *shape["on"]]))[: shape.get("nodes")]
        each, rest = divmod(shape["procs"], len(names))
        nodes += [name for at, name in enumerate(names) for _ in range(each + (at < rest))]
        lines.append(f'[ "$SLURM_PROCID" -ge {len(nodes)} ] || exec {shlex.join(given.operands)}')
    is_one = all(given.operands == typed[0].operands for given in typed)
    words = typed[0].operands if is_one else ["/bin/sh", "-c", "\n".join(lines)]
    return {"procs": len(nodes), "cpus": shapes.ALL_CPUS, "needs": []}, nodes, words


def _sized(given: Given, view: JobView) -> Given:
    """Without a size of its own, it has that of its component."""
    if given.last_of("ntasks", "ntasks-per-node", "nodes", "nodelist"):
        return given
    return given.over(Given([("ntasks", str(view["procs"]))]))
