"""A node's states of service. Whether it answers is a fact of its own, `Node.reachable`."""

from typing import Literal

from headway.model.nodes import Service

# The first three are an operator's commands. A fault is found by the node or reported by a user.
Event = Literal["drain", "down", "resume", "fault"]

# A fault changes nothing on a node that is out of service already: an operator's word stands.
TRANSITIONS: dict[tuple[Service, Event], Service] = {
    ("open", "drain"): "drained",
    ("open", "fault"): "drained",
    ("open", "down"): "down",
    ("open", "resume"): "open",
    ("drained", "drain"): "drained",
    ("drained", "down"): "down",
    ("drained", "resume"): "open",
    ("down", "drain"): "drained",
    ("down", "down"): "down",
    ("down", "resume"): "open",
}
