"""Turn an allocation file into queues, limits and placement rules."""

from collections.abc import Callable
from typing import Any

from headway.compat.conversion import Conversion, Remark, Table, mistake
from headway.compat.yarn import document, values
from headway.compat.yarn.document import Element

Reader = Callable[[str], Any]

_QUEUE: dict[str, tuple[str, Reader]] = {
    "weight": ("weight", values.number),
    "minResources": ("min", values.resources),
    "maxResources": ("max", values.resources),
    "maxChildResources": ("max_per_child", values.resources),
    "maxContainerAllocation": ("max_per_job", values.resources),
    "maxRunningApps": ("max_running", values.count),
    "aclSubmitApps": ("submit", values.access_list),
    "aclAdministerApps": ("admins", values.access_list),
    "allowPreemptionFrom": ("preemptible", values.truth),
    "minSharePreemptionTimeout": ("min_share_timeout", values.timeout),
    "fairSharePreemptionTimeout": ("fair_share_timeout", values.timeout),
    "fairSharePreemptionThreshold": ("fair_share_threshold", values.threshold),
}
_TOP: dict[str, tuple[str, Reader]] = {
    "userMaxAppsDefault": ("sharing.each_user.max_running", values.count),
    "queueMaxAppsDefault": ("sharing.each_queue.max_running", values.count),
    "queueMaxResourcesDefault": ("sharing.each_queue.max", values.resources),
    "defaultMinSharePreemptionTimeout": ("preemption.min_share_timeout", values.timeout),
    "defaultFairSharePreemptionTimeout": ("preemption.fair_share_timeout", values.timeout),
    "fairSharePreemptionTimeout": ("preemption.fair_share_timeout", values.timeout),
    "defaultFairSharePreemptionThreshold": ("preemption.fair_share_threshold", values.threshold),
}
_ORDERS = {
    **{name: name for name in ("fair", "drf", "fifo")},
    "fairsharepolicy": "fair",
    "dominantresourcefairnesspolicy": "drf",
    "fifopolicy": "fifo",
}
_RULES = {
    **{name: name for name in ("specified", "user", "default", "reject")},
    "primaryGroup": "primary-group",
    "secondaryGroupExistingQueue": "secondary-group",
}
_QUEUE_TAGS = ("queue", "pool")
_DEFAULT_ORDER_TAGS = ("defaultQueueSchedulingPolicy", "defaultQueueSchedulingMode")


def convert(data: bytes) -> Conversion:
    top = document.parse(data)
    if top.tag != "allocations":
        hint = "Of YARN's files, only fair-scheduler.xml can be imported."
        raise mistake(top.place, f"The file holds <{top.tag[:40]}>, not <allocations>.", hint)
    return _Converter().convert(top)


class _Converter:
    def __init__(self) -> None:
        self.result = Conversion()
        self.sharing = self.result.table("sharing")
        self.default_order = "fair"
        self.submit_lists: list[Element] = []  # of the queues below root
        self.timeouts: list[Element] = []

    def convert(self, top: Element) -> Conversion:
        for element in top.children:
            if element.tag in _DEFAULT_ORDER_TAGS:
                self.default_order = self._order(element) or self.default_order
        self.sharing |= {"order": self.default_order, "resource": "memory"}
        self.sharing["placement"] = [{"rule": "specified"}, {"rule": "user"}]
        queues = [element for element in top.children if element.tag in _QUEUE_TAGS]
        for element in top.children:
            if element.tag in _TOP:
                path, read = _TOP[element.tag]
                *tables, key = path.split(".")
                self._set(self.result.table(*tables), key, element, read)
            elif element.tag == "user":
                self._user(element)
            elif element.tag == "queuePlacementPolicy":
                self._placement(element)
            elif element.tag not in (*_QUEUE_TAGS, *_DEFAULT_ORDER_TAGS):
                self._unknown(element)
        for element in queues:  # last, since root's own settings override the defaults
            if self._name(element).lower() != "root":
                self._queue(element, "")
            elif len(queues) > 1:
                raise mistake(element.place, "The queue root cannot have queues beside it.")
            else:
                self._settings(element, "")
        self._warn(top)
        return self.result

    def _name(self, element: Element) -> str:
        name = element.attributes.get("name", "").strip()
        if not name:
            raise mistake(element.place, f"This <{element.tag}> has no name.")
        return name

    def _queue(self, element: Element, parent: str) -> None:
        written = self._name(element)
        if "." in written or len(written) > 128:
            message = f"A queue's name has no dot and at most 128 letters, unlike {written[:40]!r}."
            raise mistake(element.place, message, "Nest one <queue> in another.")
        name = f"{parent}.{'_'.join(written.split())}".lstrip(".")
        if len(written.split()) > 1:
            self._note(element, f"A name has no spaces here, so this queue is {name}.")
        table = self.result.table("queues", name)
        table.setdefault("order", self.default_order)
        if element.attributes.get("type", "").lower() == "parent":
            table["parent"] = True
        self._settings(element, name)

    def _settings(self, queue: Element, name: str) -> None:
        """The name is empty for root."""
        table = self.result.table("queues", name) if name else self.sharing
        for element in queue.children:
            if element.tag in _QUEUE_TAGS:
                self._queue(element, name)
            elif element.tag in ("schedulingPolicy", "schedulingMode"):
                table["order"] = self._order(element) or table["order"]
            elif element.tag == "queuePlacementPolicy" and not name:
                self._note(element, "YARN ignores it inside a queue; here it is in force.")
                self._placement(element)
            elif element.tag not in _QUEUE:
                self._unknown(element)
            else:
                key, read = _QUEUE[element.tag]
                if name or read is values.access_list:
                    self._set(table, key, element, read)
                elif "_share_" in key:
                    self._set(self.result.table("preemption"), key, element, read)
                else:
                    self._drop(element, "The top of the tree has no such setting.")
                if name and key == "submit" and table[key] != ["*"]:
                    self.submit_lists.append(element)

    def _set(self, table: Table, key: str, element: Element, read: Reader) -> None:
        try:
            value = read(element.text)
        except ValueError as error:
            written = element.text.strip()[:60]
            raise mistake(
                element.place, f"{element.tag} must be {error}, not {written!r}."
            ) from None
        if read is values.resources:
            value, unknown = value
            for name in unknown:
                self._drop(element, f"Declare {name[:40]} as a consumable, and add it by hand.")
        elif read is values.timeout and value:
            self.timeouts.append(element)
        elif read is values.access_list:
            self._check_list(element, key, value)
        if value is not None:
            table[key] = value

    def _check_list(self, element: Element, key: str, names: list[str]) -> None:
        if key == "admins" and names == ["*"]:
            self._note(element, "Every user may cancel or change any job in this queue.")
        elif names and ("\n" in element.text or element.text.partition(" ")[0].endswith(",")):
            self._note(element, f"A space parts users from groups; read as {', '.join(names)}.")

    def _order(self, element: Element) -> str | None:
        order = _ORDERS.get(element.text.strip().rpartition(".")[2].lower())
        if order is None:
            self._drop(element, "Only fair, drf and fifo are known.")
        return order

    def _user(self, user: Element) -> None:
        name = self._name(user)
        for element in user.children:
            if element.tag == "maxRunningApps":
                self._set(self.result.table("users", name), "max_running", element, values.count)
            else:
                self._unknown(element)

    def _placement(self, policy: Element) -> None:
        rules = []
        for element in policy.children:
            if element.tag != "rule":
                self._unknown(element)
            elif rule := self._rule(element):
                rules.append(rule)
        last = rules[-1] if rules else {}
        passes = "nested" in last or "create" in last
        if passes or last.get("rule") not in ("user", "primary-group", "default", "reject"):
            rules.append({"rule": "reject"})
            self._note(policy, "A job that no rule places is refused.")
        self.sharing["placement"] = rules

    def _rule(self, element: Element) -> Table | None:
        name, inner = self._name(element), element
        if name == "nestedUserQueue":
            if not element.children:
                raise mistake(element.place, "nestedUserQueue needs a <rule> inside it.")
            inner = element.children[0]
            name = self._name(inner)
        if name not in _RULES:
            self._drop(inner, f"There is no rule {name[:40]!r}.")
            return None
        rule: Table = {"rule": _RULES[name]}
        if name == "default" and (queue := inner.attributes.get("queue", "").strip()):
            rule["queue"] = "_".join(queue.removeprefix("root.").split())
        if not self._creates(element):
            rule["create"] = False
        if inner is not element:
            rule["nested"] = True
            if name != "secondaryGroupExistingQueue" and self._creates(inner):
                self._note(inner, "It passes unless the parent that it names is configured.")
        return rule

    def _creates(self, rule: Element) -> bool:
        try:
            return values.truth(rule.attributes.get("create") or "true")
        except ValueError as error:
            raise mistake(rule.place, f"create must be {error}.") from None

    def _warn(self, top: Element) -> None:
        if "submit" not in self.sharing:
            for element in self.submit_lists:
                text = "YARN let everybody in, since root has no list. Here this list holds."
                self._note(element, text)
        for element in self.timeouts[:1]:
            self._note(element, "Nothing is preempted until you set preemption.enabled = true.")
        text = "Under fair, shares go by booked memory. Give partitions a default_memory, "
        self._note(top, text + 'or set sharing.resource = "cpus".')

    def _unknown(self, element: Element) -> None:
        if "AMShare" in element.tag:
            self._drop(element, "Jobs have no application master.")
        elif "reservation" in element.tag.lower():
            self._drop(element, "Use `headway reserve` for advance reservations.")
        elif element.tag.endswith(":include"):
            self._drop(element, "Other files are not read; paste in what it holds.")
        else:
            self._drop(element, "YARN knows no such setting in this place either.")

    def _drop(self, element: Element, why: str) -> None:
        self.result.dropped.append(Remark(element.place, element.tag, why))

    def _note(self, element: Element, text: str) -> None:
        self.result.notes.append(Remark(element.place, element.tag, text))
