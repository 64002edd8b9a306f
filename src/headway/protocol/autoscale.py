"""What a provider's daemon and the controller tell each other, about twice a second.

The controller decides and remembers; the daemon carries out and reports. Each reply lists every
allocation, so that either may be restarted at any moment.
"""

from msgspec import Struct

from headway.model.providers import Pilot


class News(Struct, frozen=True):
    tag: str
    id: str = ""
    ended: bool = False
    message: str = ""  # its last words, or why it was refused
    doubtful: bool = False  # as in `Pilot`


class Provide(Struct, frozen=True, tag_field="op", tag="provide"):
    """Result: an `Orders`."""

    provider: str
    news: tuple[News, ...] = ()
    trouble: str = ""  # why the other system cannot be asked about its allocations
    fresh: bool = False  # the daemon has just been started, which ends a pause
    closing: bool = False  # every allocation is to be given back


class Orders(Struct):
    pilots: list[Pilot]  # those that have not ended
    tokens: dict[str, str]  # by tag, for those to be started now; each is given only once
    poll: float | None  # None once the provider is neither configured nor holding anything
