"""Which address families to try for a controller's endpoint."""

import ipaddress


def host_of(endpoint: str) -> str:
    """Of tcp://HOST:PORT, without the brackets of an IPv6 address."""
    return endpoint.removeprefix("tcp://").rpartition(":")[0].strip("[]")


def is_number(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def is_loopback(host: str) -> bool:
    return is_number(host) and ipaddress.ip_address(host).is_loopback


def means_this_machine_alone(host: str) -> bool:
    """Unlike a machine's own name, which Debian lists as 127.0.1.1 although others know it too."""
    return is_loopback(host) or host.partition(".")[0] in ("localhost", "ip6-localhost")


def ways_to(endpoints: tuple[str, ...]) -> list[tuple[str, bool]]:
    """Each with whether to use IPv6. ZeroMQ looks a name up in one family, so it gets two tries."""
    ways = []
    for endpoint in endpoints:
        named = endpoint.startswith("tcp:") and not is_number(host_of(endpoint))
        ways += [(endpoint, ipv6) for ipv6 in ((False, True) if named else ("[" in endpoint,))]
    return ways
