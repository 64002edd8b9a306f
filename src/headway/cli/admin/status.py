"""`status`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from headway.cli import output
from headway.client.handles import clock_text
from headway.daemons import startup
from headway.model.text import counted
from headway.protocol import pidlock
from headway.protocol.home import Home

if TYPE_CHECKING:
    from headway.protocol.typed.views import ProviderView


@click.command()
@output.json_option
def status(as_json: bool) -> None:
    """Show the daemons on this host."""
    home = Home()
    state = startup.status(home)
    controllers, providers = (state["controllers"], state["providers"]) if state else ([], [])
    controller = {
        "role": next((c["role"] for c in controllers if startup.is_here(home, c)), None),
        "pid": pidlock.holder(home.controller),
        "answers": bool(state),
        **{key: state and state[key] for key in ("version", "epoch", "shared", "listen")},
    }
    agents = [{"name": name, "pid": pidlock.holder(home.node(name))} for name in home.node_names()]
    jobs = {key: state[key] for key in ("running", "pending")} if state else {}
    warnings = state.get("warnings", []) if state else []
    if as_json:
        output.print_json(
            {
                "home": home.path,
                "controller": controller,
                "controllers": controllers,
                "agents": agents,
                "jobs": jobs,
                "providers": providers,
                "warnings": warnings,
            }
        )
        return
    absent = "on another host" if state else "not running"
    output.print_fields(
        [
            ("Home", home.path),
            ("Controller", f"pid {controller['pid']}" if controller["pid"] else absent),
            ("Listening", "" if controllers or not state else ", ".join(state["listen"])),
            *(
                (each["role"].capitalize(), f"{each['host']}:{each['home']} at {each['address']}")
                for each in controllers
            ),
            *(
                (f"Agent {a['name']}", f"pid {a['pid']}" if a["pid"] else "not running")
                for a in agents
            ),
            *_provider_fields(providers),
            ("Jobs", ", ".join(f"{count:,} {name}" for name, count in jobs.items())),
            *(("Warning", each) for each in warnings),
        ]
    )


def _provider_fields(providers: list[ProviderView]) -> Iterator[tuple[str, str]]:
    for each in providers:
        states = [allocation["state"] for allocation in each["allocations"]]
        counts = ", ".join(f"{states.count(state):,} {state}" for state in dict.fromkeys(states))
        until = f" until {clock_text(each['resumes_at'])}" if each["resumes_at"] else ""
        held = counted(len(states), "allocation") + (f" ({counts})" if counts else "")
        yield (
            f"Provider {each['name']}",
            f"{each['state']}{until}, {held}. {each['reason']}".strip(),
        )
