"""Shapes as the scheduler works with them, each worked out once for as long as it is in use."""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from headway.model.jobs import Shape
from headway.model.policy import SchedulerConfig
from headway.scheduling.order.predictor import keys_of
from headway.scheduling.queues.tree import QueueTree
from headway.scheduling.resources.amounts import GPUS
from headway.scheduling.resources.hosts import INFINITY
from headway.scheduling.resources.inventory import Inventory
from headway.scheduling.resources.request import CompiledRequest, UserRequest, floor_of

_MOST = 4096


class RequestCache:
    """`waiting` gives the requests that classes wait under, which are never forgotten."""

    def __init__(
        self,
        config: SchedulerConfig,
        inventory: Inventory,
        tree: QueueTree,
        waiting: Callable[[], Iterable[CompiledRequest]],
    ) -> None:
        self.has_preferences = False  # some job has had preferred nodes
        self._config, self._inventory, self._tree, self._waiting = config, inventory, tree, waiting
        self._of_users: dict[tuple[str, Shape], UserRequest] = {}
        self._compiled: dict[tuple[str, Shape], CompiledRequest] = {}

    def user_request(self, user: str, shape: Shape) -> UserRequest:
        user_request = self._of_users.get((user, shape))
        if user_request is None:
            if len(self._of_users) >= _MOST:
                self._of_users.clear()
                self._compiled = {(each.user, each.shape): each for each in self._waiting()}
            plain = replace(shape, time=None, project="", service_class="")
            key = user if user in self._inventory.owners else "", plain
            request = self._compiled.get(key) or self._compile(*key)
            limit = shape.time + self._config.padding if shape.time else INFINITY
            gpus = dict(request.least).get(GPUS, 0) if request.needs else 0
            keys = keys_of(user, shape.time, request.total_cpus, gpus)
            user_request = self._of_users[user, shape] = UserRequest(
                user, shape, request, limit, keys
            )
            if self._tree.tiered:
                user_request.lift = self._tree.lift(shape)
        return user_request

    def _compile(self, user: str, shape: Shape) -> CompiledRequest:
        request = CompiledRequest(shape, user, self._inventory.catalog.indexes, self._config)
        if shape.needs and (floor := floor_of(shape)) is not shape:
            request.floor = self._compiled.get((user, floor)) or self._compile(user, floor)
        self._compiled[user, shape] = request
        self.has_preferences |= bool(shape.prefer)
        return request
