"""The nodes that `up` runs beside the controller: bring them in line with its options."""

import os
import shutil
from typing import Any

from msgspec import to_builtins
from msgspec.structs import replace

from headway.agent import identity
from headway.agent.hardware import detection, division
from headway.client.wire import Connection
from headway.daemons import processes
from headway.model import hostlist
from headway.model.errors import NotFound
from headway.protocol.home import Home, host_name


def set_up(home: Home, connection: Connection, options: dict[str, Any]) -> list[str]:
    count = options.get("nodes")
    alone = options.get("name") or host_name()
    stem = options.get("name") or "n"
    names = [alone] if count is None else [f"{stem}{number}" for number in range(1, count + 1)]
    invited = joined(home)
    names = [hostlist.check_name(name) for name in names if name not in invited]
    amounts = {key: options.get(key) for key in ("cpus", "memory")}
    shares = division.divide(home, names, options.get("gpus"))
    wanted: dict[str, dict[str, Any]] = {
        name: amounts | {"gpus": gpus, "first_gpu": first_gpu}
        for name, (first_gpu, gpus) in zip(names, shares, strict=True)
    }
    hardware = {name: detection.detect(**sizes) for name, sizes in wanted.items()}
    local = {name: found for name in home.node_names() if (found := _load(home, name))}
    surplus = [name for name, found in local.items() if found.local and name not in names]
    if surplus or any(replace(local[n], **wanted[n]) != local[n] for n in names if n in local):
        connection.ask("check-nodes", sizes=to_builtins(hardware) | dict.fromkeys(surplus))

    known = {node["name"] for node in connection.ask("nodes")["nodes"]}
    for name in surplus:
        if name in known:
            connection.ask("node", action="remove", names=[name], force=True)
        processes.stop([home.node(name)])
        shutil.rmtree(home.node(name))
    addresses = connection.ask("status")["listen"] if os.path.exists(home.store_url) else []
    for name, sizes in wanted.items():
        size = hardware[name]
        before = _load(home, name) if name in known else None
        if before is None:
            public, secret = identity.new_keys()
            amounts = {"cpus": size.cpus, "memory": size.memory, "gpus": len(size.gpus)}
            told = connection.ask("add-local-node", name=name, key=public, **amounts)
            key, controllers = told["controller_key"], tuple(told["controllers"])
            base = identity.Identity(name, secret, public, key, controllers, told["user"], True)
        else:
            base = before
        if addresses and addresses[0] not in base.controllers:  # the store or the leader has moved
            base = replace(base, controllers=tuple(addresses))
        if (after := replace(base, **sizes)) != before:
            processes.stop([home.node(name)])
            os.makedirs(home.node(name), exist_ok=True)
            identity.save(home.node(name), after)
    return names


def joined(home: Home) -> list[str]:
    """The nodes of this host that came in by invitation."""
    return [name for name in home.node_names() if (found := _load(home, name)) and not found.local]


def _load(home: Home, name: str) -> identity.Identity | None:
    try:
        return identity.load(home.node(name))
    except NotFound:
        return None
