"""Make the names of nodes that `up --nodes` has invented resolve, for their jobs alone."""

import os

from headway.protocol.home import Home, host_name

SYSTEM_FILE = "/etc/hosts"


def write_hosts_file(home: Home, name: str) -> str:
    """The path of a copy of the system's, with this host's nodes. Empty if none is of use."""
    if os.geteuid() != 0 or not os.path.exists(SYSTEM_FILE):  # only root can show it to a job
        return ""
    with open(SYSTEM_FILE, "rb") as file:
        text = file.read()
    known = {word for line in text.splitlines() for word in line.partition(b"#")[0].split()}
    names = [each for each in home.node_names() if each != host_name()]
    if not (missing := [each.encode() for each in names if each.encode() not in known]):
        return ""
    path = f"{home.node(name)}/hosts"
    with open(f"{path}.new", "wb") as draft:
        draft.write(text + b"\n" + b"".join(b"127.0.0.1 %b\n" % each for each in missing))
        os.fchmod(draft.fileno(), 0o644)
    os.replace(f"{path}.new", path)
    return path
