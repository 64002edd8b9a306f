"""The record of everything that is stored or sent: each tag, field, default and allowed word.

python -m tests.upgrade.formats      adds what is new to formats.txt, and never takes a line out
"""

from pathlib import Path

import msgspec
from msgspec import inspect

from headway.agent import messages, spool
from headway.agent.identity import Identity
from headway.controller.calls.records import Executor, Worker
from headway.controller.store.records import Credential, Settings
from headway.model.jobs import Job, Step, Templates
from headway.model.nodes import Node, Reservation
from headway.model.providers import Pilot
from headway.model.site.amendments import Edit
from headway.model.site.figures import Figures
from headway.model.site.spending import Spending
from headway.protocol import link
from headway.protocol.autoscale import Orders
from headway.protocol.invitation import Invitation
from headway.protocol.requests import AnyRequest

RECORD = Path(__file__).with_name("formats.txt")
STORED = (Job, Step, Templates, Node, Reservation, Settings, Credential, Pilot, Identity)
STORED += (Edit, Figures, Spending, Executor, Worker)
SENT = (link.ToController, link.ToAgent, AnyRequest, Orders, Invitation)
ON_A_NODE = (messages.ToSupervisor, messages.FromSupervisor, messages.Errand, spool.Entry)


def structs():
    """Every record and message, by a name such as `link.Launch`."""
    found = {}
    waiting = list(inspect.multi_type_info([*STORED, *SENT, *ON_A_NODE]))
    while waiting:
        kind = waiting.pop()
        if not isinstance(kind, inspect.StructType):
            waiting += _inside(kind)
        elif _name(kind) not in found:
            found[_name(kind)] = kind
            waiting += (field.type for field in kind.fields)
    return found


def lines():
    """A union has a line for each of its members, so that to allow more only adds lines."""
    found = set()
    for name, kind in structs().items():
        found.add(f"{name} is {'a list' if kind.array_like else 'a map'}")
        if kind.tag is not None:
            found.add(f"{name} has {kind.tag_field}={kind.tag}")
        for place, field in enumerate(kind.fields):
            where = f"{name}.{field.encode_name}" + (f"[{place}]" if kind.array_like else "")
            if (forms := _forms(field.type))[1:] in ([], ["none"]) and forms[0][0] != "'":
                found.add(f"{where}: {' | '.join(forms)} {_default(field)}")
            else:
                found.add(f"{where} {_default(field)}")
                found.update(f"{where} may be {form}" for form in forms)
    return found


def recorded():
    return set(RECORD.read_text().splitlines())


def _name(kind):
    return f"{kind.cls.__module__.rpartition('.')[2]}.{kind.cls.__name__}"


def _inside(kind):
    single = (getattr(kind, name, None) for name in ("key_type", "value_type", "item_type"))
    return [*filter(None, single), *getattr(kind, "types", ()), *getattr(kind, "item_types", ())]


def _forms(kind):
    if isinstance(kind, inspect.StructType):
        return [_name(kind)]
    if isinstance(kind, inspect.LiteralType):
        return [repr(value) for value in kind.values]
    if isinstance(kind, inspect.EnumType):
        return [repr(member.value) for member in kind.cls]
    inner = [_forms(each) for each in _inside(kind)]
    if isinstance(kind, inspect.UnionType):
        return [form for forms in inner for form in forms]
    name = type(kind).__name__.removesuffix("Type").lower()
    if not inner:
        return [name]
    fixed = ["_" if forms[1:] else forms[0] for forms in inner]
    varied = (
        [*fixed[:place], form, *fixed[place + 1 :]]
        for place, forms in enumerate(inner)
        for form in forms
        if forms[1:] or "_" not in fixed
    )
    return list(dict.fromkeys(f"{name}[{', '.join(each)}]" for each in varied))


def _default(field):
    if field.required:
        return "is required"
    value = field.default_factory() if field.default is msgspec.NODEFAULT else field.default
    return f"= {msgspec.json.encode(value).decode()}"


if __name__ == "__main__":
    RECORD.write_text("".join(f"{line}\n" for line in sorted(recorded() | lines())))
