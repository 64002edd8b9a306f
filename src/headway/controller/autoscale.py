"""When to borrow a machine and when to give it back. A provider's daemon does the asking."""

import math
import secrets
from collections.abc import Iterable
from typing import Any, Protocol

from headway.cluster.jobs import attempts
from headway.cluster.nodes import membership, reservations, service
from headway.cluster.state import Cluster
from headway.controller.store.records import Credential, Settings
from headway.controller.store.store import Batch, Store
from headway.model import limits
from headway.model.jobs import Outcome, State
from headway.model.nodes import Node
from headway.model.providers import Pilot, ProviderConfig
from headway.protocol.autoscale import News, Orders, Provide
from headway.protocol.invitation import Invitation

FAILURES_BEFORE_A_PAUSE = 3
_FIRST_PAUSE, _LONGEST_PAUSE = 60.0, 1800.0
_PROVEN_SECONDS = 60.0  # an allocation whose node has lasted so long has not failed
_INVITATION_SECONDS = 90 * 86400  # an allocation may queue for long; its end revokes this
_STARTS_AT_A_GO = 4
_SILENT_SECONDS = 60.0  # before a daemon counts as gone
_NOT_LISTENING = (
    "The controller does not listen for other machines. Run `headway up --listen HOST:PORT`."
)


class Records(Protocol):
    """What the autoscaler needs of the `PersistentState` that holds it."""

    cluster: Cluster
    store: Store
    batch: Batch
    settings: Settings
    credentials: dict[str, Credential]
    node_keys: dict[str, str]

    def set_credential(self, key: str, credential: Credential | None) -> None: ...
    def new_invitation(
        self, user: str | None, expires_at: float, provider: str = ""
    ) -> tuple[str, str]: ...


class _Health:
    """How a provider has fared lately. It is not stored."""

    def __init__(self, config: ProviderConfig | None) -> None:
        self.config = config
        self.failures = 0  # in a row
        self.staying = 0  # allocations that count towards its minimum
        self.reason = self.trouble = ""
        self.paused_until = self.heard = -math.inf


class Autoscaler:
    """Matches each provider's allocations to the jobs that wait for them."""

    def __init__(self, state: Records) -> None:
        self._state, self._cluster = state, state.cluster
        self._pilots = state.store.records("pilot", Pilot)  # by node
        self._health: dict[str, _Health] = {}
        self._needed_at: dict[str, float] = {}  # by tag
        self._proven: set[str] = set()

    def provide(self, request: Provide) -> Orders:
        cluster, name = self._cluster, request.provider
        health, config = self._health_of(name), cluster.config.providers.get(name)
        health.heard, health.trouble = cluster.steady, request.trouble[: limits.TEXT_LENGTH]
        if request.fresh:
            health.failures, health.paused_until = 0, -math.inf
        by_tag = {pilot.tag: pilot for pilot in self._of(name)}
        for news in request.news:
            if pilot := by_tag.get(news.tag):
                self._hear(pilot, news)
        if cluster.stopping:
            return Orders([p for p in self._of(name) if not p.ended], {}, 1.0)
        config = None if request.closing else config
        wanted = self._wanted() if config else {}
        health.staying = sum(map(_stays, self._of(name)))
        for pilot in self._of(name):
            self._look_after(pilot, config, wanted.get(pilot.node), request.closing)
        tokens = self._start(name, config, wanted) if config else {}
        held = self._of(name)
        poll = float(config.poll) if config else 1.0 if held else None
        return Orders([pilot for pilot in held if not pilot.ended], tokens, poll)

    def note_use(self, names: Iterable[str]) -> None:
        """Jobs have ended on these nodes, perhaps too soon for anybody to see them busy."""
        for name in names if self._pilots else ():
            if pilot := self._pilots.get(name):
                self._needed_at[pilot.tag] = self._cluster.steady

    def views(self) -> list[dict[str, Any]]:
        cluster, views = self._cluster, []
        names = [*cluster.config.providers, *(pilot.provider for pilot in self._pilots.values())]
        for name in dict.fromkeys(names):
            health, held = self._health_of(name), self._of(name)
            state, reason, resumes_at = "active", health.trouble, None
            if cluster.steady - health.heard > _SILENT_SECONDS:
                state, reason = "stopped", "Its daemon is not running. Run `headway up`."
            elif health.config and self._cannot_join(health.config):
                state, reason = "paused", _NOT_LISTENING
            elif (left := health.paused_until - cluster.steady) > 0:
                state, resumes_at = "paused", cluster.now + left
                reason = f"{health.failures} allocations in a row failed. Last: {health.reason}"
            views.append(
                {
                    "name": name,
                    "type": health.config.type if health.config else held[0].terms.type,
                    "state": state,
                    "reason": reason,
                    "resumes_at": resumes_at,
                    "allocations": [
                        {"node": pilot.node, "id": pilot.id, "state": _state(pilot)}
                        for pilot in held
                    ],
                }
            )
        return views

    def _of(self, provider: str) -> list[Pilot]:
        return [pilot for pilot in self._pilots.values() if pilot.provider == provider]

    def _health_of(self, provider: str) -> _Health:
        config = self._cluster.config.providers.get(provider)
        health = self._health.setdefault(provider, _Health(config))
        if health.config != config:  # the change may be the cure
            health.config, health.failures, health.paused_until = config, 0, -math.inf
        return health

    def _node(self, pilot: Pilot) -> Node | None:
        node = self._cluster.nodes.get(pilot.node)
        return node if node and node.provider == pilot.provider else None

    def _save(self, pilot: Pilot) -> None:
        self._state.batch.records["pilot", pilot.node] = pilot

    # Allocations that exist

    def _hear(self, pilot: Pilot, news: News) -> None:
        if news.id and not pilot.id:
            pilot.id = news.id[: limits.TEXT_LENGTH]
            self._save(pilot)
        if news.ended and not pilot.ended:
            pilot.ended, pilot.doubtful = True, news.doubtful
            self._save(pilot)
            self._revoke(pilot)
            node = self._node(pilot)
            expired = node and node.ends_at and node.ends_at <= self._cluster.now + 1
            if not (pilot.released or expired or pilot.tag in self._proven):
                self._fail(pilot, news.message or f"The allocation of {pilot.node} ended early.")

    def _fail(self, pilot: Pilot, reason: str) -> None:
        cluster, health = self._cluster, self._health_of(pilot.provider)
        health.failures, health.reason = health.failures + 1, reason[: limits.TEXT_LENGTH]
        cluster.out.remarks.append(f"The allocation of {pilot.node} failed: {health.reason!r}")
        beyond = health.failures - FAILURES_BEFORE_A_PAUSE
        if beyond >= 0 and health.paused_until <= cluster.steady:
            pause = min(_FIRST_PAUSE * 2 ** min(beyond, 10), _LONGEST_PAUSE)
            health.paused_until = cluster.steady + pause

    def _look_after(
        self, pilot: Pilot, config: ProviderConfig | None, too_old: bool | None, closing: bool
    ) -> None:
        """`too_old` is for the waiting jobs that want its node, and None if there are none."""
        cluster, node = self._cluster, self._node(pilot)
        if node and node.reachable and pilot.joined_at is None:
            pilot.joined_at = cluster.now
            self._save(pilot)
            self._revoke(pilot)
            self._needed_at[pilot.tag] = cluster.steady
        if node and node.takes_jobs and cluster.now - (pilot.joined_at or 0) > _PROVEN_SECONDS:
            self._prove(pilot)
        if _stays(pilot) and self._is_surplus(pilot, node, config, too_old):
            pilot.retiring = True
            self._health_of(pilot.provider).staying -= 1
            self._save(pilot)
        if node and (pilot.retiring or pilot.ended):
            self._empty(pilot, node, closing)
        if self._node(pilot):
            return
        if pilot.ended:
            del self._pilots[pilot.node]
            self._state.batch.records["pilot", pilot.node] = None
            self._needed_at.pop(pilot.tag, None)
            self._proven.discard(pilot.tag)
        elif pilot.retiring and not pilot.released:
            pilot.released = True
            self._save(pilot)
            self._revoke(pilot)

    def _prove(self, pilot: Pilot) -> None:
        if pilot.tag not in self._proven and not pilot.ended:
            self._proven.add(pilot.tag)
            self._health_of(pilot.provider).failures = 0

    def _is_surplus(
        self, pilot: Pilot, node: Node | None, config: ProviderConfig | None, too_old: bool | None
    ) -> bool:
        cluster = self._cluster
        if not config or config.terms != pilot.terms or pilot.node not in cluster.vacancies:
            return True
        if node is None and pilot.joined_at is not None:  # an operator has removed it
            return True
        needed_at = self._needed_at.setdefault(pilot.tag, cluster.steady)
        if node and (cluster.on_node[node.name] or self._reserving(node)):
            self._needed_at[pilot.tag] = cluster.steady
            return False
        if node and node.suspect:
            self._fail(pilot, f"{node.name} is faulty: {node.reason}")
            return True
        if node and self._silence(node) > cluster.config.cluster.node_timeout:
            self._fail(pilot, f"{node.name} fell silent.")
            return True
        if too_old:
            self._prove(pilot)
            return True
        if too_old is not None:
            self._needed_at[pilot.tag] = cluster.steady
            return False
        is_spare = self._health_of(pilot.provider).staying > config.min
        if cluster.steady - needed_at < config.idle or not is_spare:
            return False
        if node:
            self._prove(pilot)
        return True

    def _silence(self, node: Node) -> float:
        heard = self._cluster.heard.get(node.name)
        if heard is None:  # it has enrolled, and has yet to say hello
            heard = self._cluster.heard[node.name] = self._cluster.steady
        return self._cluster.steady - heard

    def _reserving(self, node: Node) -> list[int]:
        return [n for n, each in self._cluster.reservations.items() if node.name in each.nodes]

    def _empty(self, pilot: Pilot, node: Node, closing: bool) -> None:
        cluster = self._cluster
        what = "has ended" if pilot.ended and not pilot.released else "is being given back"
        message = f"The allocation of {node.name} {what}."
        if node.service == "open":
            service.drain(cluster, node, message)
        if pilot.ended or closing:
            for job in list(cluster.on_node[node.name].values()):
                if (attempt := attempts.current(job)) and not attempt.outcome:
                    attempts.stop(cluster, job, Outcome(State.NODE_FAILED, "node-lost", message))
            for number in self._reserving(node):
                reservations.free(cluster, cluster.reservations[number], "lost a borrowed node")
        # An agent that has escaped its allocation is heard from, and stops its jobs itself.
        silent = self._silence(node) > cluster.config.cluster.node_timeout / 2
        # A machine that is only cut off keeps its jobs until their lease or its own time is up.
        is_sure = not pilot.doubtful or cluster.now > (node.ends_at or math.inf)
        if pilot.ended and silent and is_sure and cluster.on_node[node.name]:
            service.take_down(cluster, node, message, f"Provider {pilot.provider}", force=True)
        if not (cluster.on_node[node.name] or self._reserving(node)):
            membership.remove(cluster, node)
            del self._state.node_keys[node.key]

    def _revoke(self, pilot: Pilot) -> None:
        if pilot.invitation in self._state.credentials:
            self._state.set_credential(pilot.invitation, None)

    # New allocations

    def _cannot_join(self, config: ProviderConfig) -> bool:
        return config.type != "local" and not self._cluster.controllers

    def _may_start(self, provider: str) -> bool:
        health = self._health_of(provider)
        assert health.config is not None
        source = health.config.terms.source
        return (
            health.paused_until <= self._cluster.steady < health.heard + _SILENT_SECONDS
            and not self._cannot_join(health.config)
            and all(pilot.terms.source == source for pilot in self._of(provider))
        )

    def _vacant(self, provider: str, config: ProviderConfig) -> list[str]:
        names = config.node_names(provider) if self._may_start(provider) else []
        return [n for n in names if n not in self._pilots and n not in self._cluster.nodes]

    def _wanted(self) -> dict[str, bool]:
        """Allocations that have been asked for come before new ones."""
        cluster = self._cluster
        held = [
            (pilot.node, pilot.terms.longest_job or math.inf)
            for pilot in self._pilots.values()
            if _stays(pilot) and pilot.node in cluster.vacancies
            if (node := self._node(pilot)) is None or node.service == "open"
        ]
        new = [
            (name, config.terms.longest_job or math.inf)
            for provider, config in cluster.config.providers.items()
            for name in self._vacant(provider, config)
        ]
        return cluster.scheduler.wanted(held + new, cluster.now)

    def _start(
        self, provider: str, config: ProviderConfig, wanted: dict[str, bool]
    ) -> dict[str, str]:
        vacant = self._vacant(provider, config)
        names = [name for name in vacant if name in wanted]
        missing = config.min - self._health_of(provider).staying - len(names)
        names += [name for name in vacant if name not in wanted][: max(0, missing)]
        most = _STARTS_AT_A_GO
        if self._health_of(provider).failures >= FAILURES_BEFORE_A_PAUSE:  # one tries for all
            most = int(all(pilot.joined_at for pilot in self._of(provider)))
        return dict(self._invite(provider, config, name) for name in names[:most])

    def _invite(self, provider: str, config: ProviderConfig, name: str) -> tuple[str, str]:
        cluster, settings = self._cluster, self._state.settings
        expires_at = int(cluster.now) + _INVITATION_SECONDS
        user = None if settings.shared else settings.owner
        public, secret = self._state.new_invitation(user, expires_at, provider)
        tag = f"headway-{name}-{secrets.token_hex(4)}"
        pilot = self._pilots[name] = Pilot(name, provider, tag, config.terms, public)
        self._save(pilot)
        controllers = cluster.controllers or (settings.local_endpoint,)
        invitation = Invitation(controllers, settings.public_key, secret, expires_at, user is None)
        return tag, invitation.token()


def _stays(pilot: Pilot) -> bool:
    return not (pilot.retiring or pilot.ended)


def _state(pilot: Pilot) -> str:
    if not _stays(pilot):
        return "leaving"
    return "queued" if pilot.joined_at is None else "running"
