"""Where a cluster keeps its files. A home may be shared by all nodes, so each host has a corner."""

import os

SYSTEM_HOME = "/var/lib/headway"


def host_name() -> str:
    return os.uname().nodename.split(".")[0]


def personal_home() -> str:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return os.path.join(state, "headway", host_name())


class Home:
    def __init__(self, path: "str | os.PathLike[str] | None" = None) -> None:
        named = path or os.environ.get("HEADWAY_HOME")
        found = named or (SYSTEM_HOME if os.path.isdir(SYSTEM_HOME) else personal_home())
        self.path = os.path.abspath(found)
        self.config = f"{self.path}/headway.toml"
        self.store = f"{self.path}/store/headway.db"
        self.store_url = f"{self.path}/store.url"  # there if the store is in PostgreSQL instead
        self.host = f"{self.path}/hosts/{host_name()}"
        # A daemon's directory holds its `socket`, its `lock` and its `log`.
        self.controller = f"{self.host}/controller"
        self.stop_mark = f"{self.controller}/stopped"  # there after a planned stop, not a crash
        self.options = f"{self.path}/up.json"  # what `up` was last given
        self.hook_variables = f"{self.path}/hook-variables.json"  # written along with `bin`

    def store_location(self) -> str:
        """A path or a URL. The URL may hold a password, so only the home's owner can read it."""
        try:
            with open(self.store_url, encoding="utf-8-sig") as file:
                return file.read().strip()
        except FileNotFoundError:
            return self.store

    def node(self, name: str) -> str:
        return f"{self.host}/nodes/{name}"

    def node_names(self) -> list[str]:
        """The nodes that have been set up on this host."""
        try:
            return sorted(os.listdir(f"{self.host}/nodes"), key=lambda name: (len(name), name))
        except FileNotFoundError:
            return []
