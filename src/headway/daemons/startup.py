"""What `up` does: start the daemons that are missing, in order, and wait until they serve."""

from __future__ import annotations

import contextlib
import os
import time
from functools import partial
from typing import TYPE_CHECKING, Any

from headway.client.news import tell
from headway.client.wire import Connection
from headway.compat import launchers
from headway.daemons import privileges, processes, provider_daemons, store_url
from headway.daemons.configuration import read_config
from headway.model import hostlist
from headway.model.errors import HeadwayError, Refused, Unreachable
from headway.protocol import pidlock
from headway.protocol.home import Home, host_name

if TYPE_CHECKING:
    from headway.protocol.typed.views import ControllerView, Status

_JOIN_SECONDS = 60.0
_STANDBY_SECONDS = 30.0  # for a standby to reach its leader


def bring_up(home: Home, given: dict[str, Any], store: str | None = None) -> list[str]:
    """Gives the names of this host's nodes."""
    from headway.daemons import local_nodes

    if shared := (processes.remembered(home) | given).get("shared", False):
        privileges.check_safe(home)
    with processes.one_at_a_time(home, shared):
        launchers.install(home)
        before = processes.remembered(home)
        chosen = before | given
        joined = local_nodes.joined(home)
        if joined and not store and not os.path.exists(home.controller):
            if given:
                message = f"{home.path} has joined a cluster whose controller runs elsewhere."
                raise Refused(message, "Run `headway up` without options.", "joined")
            start_agents(home, [], joined)
            return joined
        config = read_config(home.config) if os.path.exists(home.config) else None
        provider_daemons.check_installed(config or "")
        url = store and store_url.checked(home, store)
        moves = url and url != home.store_location()
        if moves or chosen.get("listen") != before.get("listen"):
            stop_controller(home)
        if url:
            store_url.remember(home, url)
        state = _start_controller(home, chosen, shared)
        # Keep the port that 0 has turned into. On PostgreSQL the store does that.
        if chosen.get("listen") and state["listen"] and not os.path.exists(home.store_url):
            port = state["listen"][0].rpartition(":")[2]
            chosen["listen"] = f"{chosen['listen'].rpartition(':')[0]}:{port}"
        with contextlib.closing(Connection(home)) as connection:
            connection.tell = tell
            connection.via = home.controller  # our agents may have yet to learn where it is
            if config is not None:
                connection.ask("apply-config", text=config)
            local = local_nodes.set_up(home, connection, chosen)
        processes.remember(home, chosen)
        start_agents(home, local, joined)
        provider_daemons.start(home)
        return local + joined


def status(home: Home, via: str | None = None) -> Status | None:
    """None if the controller does not answer; `via` is an agent's directory to ask through."""
    with contextlib.closing(Connection(home, patience=0)) as connection:
        connection.via = via
        try:
            return connection.ask("status")
        except Unreachable:
            return None


def has_successor(home: Home) -> bool:
    """Whether the cluster carries on, under another controller, if this home's stops."""
    controllers = found["controllers"] if (found := status(home)) else []
    return any(each["role"] != "away" and not is_here(home, each) for each in controllers)


def is_here(home: Home, controller: ControllerView) -> bool:
    return (controller["host"], controller["home"]) == (host_name(), home.path)


def _start_controller(home: Home, chosen: dict[str, Any], shared: bool) -> Status:
    started = []
    if not pidlock.holder(home.controller):
        flags = [f"--listen={chosen.get('listen', '')}", *(["--shared"] if shared else [])]
        started = [
            processes.Daemon(
                home, home.controller, "headway.cli.main", "controller", *flags, also_kept=("PG",)
            )
        ]
    answered: list[Status] = []
    began = time.monotonic()

    def answers() -> bool:
        with contextlib.closing(Connection(home, patience=0)) as connection:
            connection.via = home.controller
            try:
                answered.append(connection.ask("status"))
            except Unreachable as error:
                if error.code != "not-running" and time.monotonic() - began > _STANDBY_SECONDS:
                    hint = f"This controller stands by and goes on trying. {error.hint}".strip()
                    raise Unreachable(error.message, hint, error.code) from None
        return bool(answered)

    if not processes.wait_until(answers, started, processes.START_SECONDS):
        raise Unreachable("The controller does not answer.", f"See {home.controller}/log.")
    (state,) = answered
    if state["shared"] != shared:
        kind = "shared" if state["shared"] else "personal"
        raise Refused(f"{home.path} holds a {kind} cluster.", "Choose another HEADWAY_HOME.")
    return state


def start_agents(home: Home, local: list[str], joined: list[str]) -> None:
    """Local agents have no lease, so each has a watchdog that restarts it."""
    modules = dict.fromkeys(local, "headway.agent.watchdog")
    modules |= dict.fromkeys(joined, "headway.agent.__main__")
    started = {
        name: [processes.Daemon(home, home.node(name), module, home.path, name)]
        for name, module in modules.items()
        if not pidlock.holder(home.node(name))
    }
    for name in modules:
        answers = partial(status, home, via=home.node(name))
        if not processes.wait_until(answers, started.get(name, []), _JOIN_SECONDS):
            hint = f"It goes on trying; see {home.node(name)}/log."
            raise Unreachable(f"Node {name} has not reached the controller.", hint)


def stop_controller(home: Home) -> None:
    if not pidlock.holder(home.controller):
        return
    try:
        with contextlib.closing(Connection(home, patience=0)) as connection:
            connection.via = home.controller
            missed = connection.ask("stop")["missed"]
    except Refused:
        raise
    except HeadwayError:  # it stands by, cannot write, or does not answer
        processes.stop([home.controller])
        return
    processes.stop([home.controller], ask=False)
    if missed:
        tell(
            f"Could not reach {hostlist.fold(missed)}: "
            "jobs there are stopped if the controller is not back before their lease lapses."
        )
