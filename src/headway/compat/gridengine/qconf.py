"""`qconf`'s listings. The configuration is changed with `headway config apply`."""

from __future__ import annotations

import os

from headway.compat.entry import connect
from headway.compat.gridengine.command import (
    BadOption,
    Failure,
    GridEngineTable,
    account,
    complain,
    no_operands,
    show,
)
from headway.compat.gridengine.listings import objects
from headway.compat.gridengine.listings.rows import DEPARTMENT
from headway.compat.gridengine.site import Site
from headway.compat.options import honoured, refused
from headway.model.text import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

__all__ = ["TABLE", "complain", "main"]

# What no cluster has here, by the option that lists it.
_NONE = {
    "scall": "calendar",
    "sckptl": "ckpt interface definition",
    "sconfl": "config",
    "srqsl": "resource quota set list",
}
_CHANGES = (
    "aattr Aattr acal Acal ackpt Ackpt aconf Aconf ae Ae ah ahgrp Ahgrp am ao ap Ap aprj Aprj "
    "aq Aq arqs Arqs as astnode astree Astree au Au auser Auser clearusage cq dattr Dattr dcal "
    "dckpt dconf de dh dhgrp dm do dp dprj dq drqs ds dstnode dstree du dul duser ke kec kej km "
    "ks kt mattr Mattr mc Mc mcal Mcal mckpt Mckpt mconf Mconf me Me mhgrp Mhgrp mp Mp mprj "
    "Mprj mq Mq mrqs Mrqs msconf Msconf mstnode mstree Mstree mu Mu muser Muser purge rattr "
    "Rattr rsstnode tsm "
)
_OTHERS = "scal sckpt sds secl sobjl srqs sss sst sstnode sstree su suser"
TABLE = GridEngineTable(
    "qconf",
    "OPTION...",
    [
        honoured("-sc", "", "The resources that -l can ask for."),
        honoured("-sconf", "[global]", "Those global settings that have a value here."),
        honoured("-ssconf", "", "Those of the scheduler's settings that have a value here."),
        honoured("-se", "HOST", "An execution host, or `global`."),
        honoured("-sel", "", "The execution hosts: nodes with CPUs."),
        honoured("-sh", "", "The administrative hosts: all nodes."),
        honoured("-ss", "", "The submit hosts: all nodes."),
        honoured("-shgrpl", "", "The host groups: `@allhosts`, and one for each partition."),
        honoured("-shgrp", "GROUP", "A host group."),
        honoured("-shgrp_resolved", "GROUP", "Its hosts, on one line."),
        honoured("-shgrp_tree", "GROUP", "Its hosts, one on a line."),
        honoured("-sm", "", "The managers: the owner of the cluster's directory."),
        honoured("-so", "", "The operators."),
        honoured("-spl", "", "The parallel environments."),
        honoured("-sp", "NAME", "A parallel environment."),
        honoured("-sprjl", "", "The projects, and the configured queues of the tree of shares."),
        honoured("-sprj", "PROJECT", "A project."),
        honoured("-sql", "", "The queues: partitions."),
        honoured("-sq", "[QUEUE,...]", "Queues, or queue instances."),
        honoured("-sul", "", "The sets of users: the one department."),
        honoured("-suserl", "", "The users who have jobs in the queue."),
        *(honoured(f"-{key}", "", "Says that there are none.") for key in _NONE),
        *(refused(f"-{key}", "", "Use `headway config apply`.") for key in _CHANGES.split()),
        *(refused(f"-{key}", "", "See `headway config show`.") for key in _OTHERS.split()),
    ],
)


def main(argv: list[str]) -> int:
    given, site = TABLE.parse(argv), Site(connect("qconf"))
    no_operands(given)
    if not given.pairs:
        raise BadOption("no option argument; see qconf -help")
    for key, value in given.pairs:
        if key in _NONE:
            raise Failure(f"no {_NONE[key]} defined")
        show(map(printable, _LISTINGS[key](site, value)))
    return 0


def _names(names: Iterable[str], noun: str) -> list[str]:
    if not (found := sorted(set(names))):
        raise Failure(f"no {noun} defined")
    return found


def _nodes(site: Site, _: str) -> list[str]:
    return _names((node["name"] for node in site.connection.ask("nodes")["nodes"]), "host")


def _group(site: Site, name: str) -> list[str]:
    if name not in site.groups:
        raise Failure(f'Host group "{name[:80]}" does not exist')
    return site.groups[name]


def _project(site: Site, name: str) -> list[str]:
    if project := site.settings["projects"].get(name):
        share = f"fshare {1 if project['weight'] is None else project['weight']:g}"
        members = " ".join(project["members"]) or "NONE"
        return [f"name {name}", "oticket 0", share, f"acl {members}", "xacl NONE"]
    if name not in site.settings["queues"]:
        raise Failure(f"{name[:80]} is not known as a project")
    share = f"fshare {site.settings['queues'][name]['weight']:g}"
    return [f"name {name}", "oticket 0", share, "acl NONE", "xacl NONE"]


def _owner(site: Site) -> str:
    return account(os.stat(site.connection.home.path).st_uid).pw_name


_LISTINGS: dict[str, Callable[[Site, str], Iterable[str]]] = {
    "sc": lambda site, _: objects.complexes(site),
    "sconf": lambda site, _: objects.configuration(site),
    "ssconf": lambda site, _: objects.scheduler(site),
    "se": objects.host,
    "sel": lambda site, _: _names(site.hosts, "execution host"),
    "sh": _nodes,
    "ss": _nodes,
    "shgrpl": lambda site, _: sorted(site.groups),
    "shgrp": lambda site, name: [
        f"group_name {name}",
        f"hostlist {' '.join(_group(site, name)) or 'NONE'}",
    ],
    "shgrp_resolved": lambda site, name: [" ".join(_group(site, name))],
    "shgrp_tree": lambda site, name: [name, *(f"   {each}" for each in _group(site, name))],
    "sm": lambda site, _: [_owner(site)],
    "so": lambda site, _: _names(site.settings["cluster"]["operators"], "operator"),
    "spl": lambda site, _: sorted(site.environments),
    "sp": objects.environment,
    "sprjl": lambda site, _: _names(
        site.settings["projects"] | site.settings["queues"], "project list"
    ),
    "sprj": _project,
    "sql": lambda site, _: sorted(site.partitions),
    "sq": lambda site, text: (
        line for each in (text or "*").split(",") for line in objects.queues(site, each)
    ),
    "sul": lambda site, _: [DEPARTMENT],
    "suserl": lambda site, _: _names(
        (view["user"] for view in site.connection.pages()), "user list"
    ),
}
