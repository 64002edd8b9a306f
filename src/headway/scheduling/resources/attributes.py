"""The attributes that a policy defines: their types, their configured values, and tests of them."""

import math
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from headway.model import hostlist, limits, units
from headway.model.errors import Invalid, did_you_mean
from headway.model.jobs import Need
from headway.model.nodes import Scalar
from headway.model.policy import AttributeConfig, AttributeType, Policy, Relation
from headway.scheduling.resources.amounts import BUILT_IN
from headway.scheduling.resources.patterns import compile_pattern

RELATIONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_NAME = r"[A-Za-z_][A-Za-z0-9_.-]{0,127}"
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(frozen=True, slots=True)
class Attribute:
    name: str
    type: AttributeType
    relation: Relation
    requestable: str = "yes"
    consumable: bool = False
    reported: bool = False  # any node may report it

    @property
    def numeric(self) -> bool:
        return self.type in ("number", "size", "time")

    def read(self, written: Scalar) -> Scalar:
        text = str(written).strip()
        if self.type == "bool" and text.lower() in _TRUTHS:
            return _TRUTHS[text.lower()]
        if self.numeric:
            try:
                number = float(text)
            except ValueError:
                if self.type != "number":
                    return (units.parse_size if self.type == "size" else units.parse_duration)(text)
            else:
                if math.isfinite(number):
                    return int(number) if number.is_integer() else number
        elif self.type != "bool":
            return text
        wanted = "true or false" if self.type == "bool" else f"a {self.type}"
        raise Invalid(f"{self.name} must be {wanted}, not {text[:40]!r}.", code="bad-attribute")

    def strictest(self, values: list[Any]) -> Scalar:
        """Of several values, the one that admits fewest jobs; under == and !=, the first."""
        if self.relation in ("==", "!="):
            first: Scalar = values[0]
            return first
        chosen: Scalar = min(values) if "<" in self.relation else max(values)
        return chosen


def _built_in() -> Iterable[Attribute]:
    yield Attribute("arch", "text", "==", reported=True)
    yield Attribute("hostname", "caseless", "==")
    yield Attribute("rack", "text", "==")
    yield Attribute("features", "words", "==")
    yield Attribute("gpu_model", "caseless", "==")
    yield Attribute("num_proc", "number", "<=")
    yield Attribute("threads_per_core", "number", "==", reported=True)
    for name in ("sockets", "cores_per_socket", "numa_domains"):
        yield Attribute(name, "number", "<=", reported=True)
    yield Attribute("tmp_total", "size", "<=", reported=True)
    yield Attribute("cpu", "number", ">=", reported=True)
    for span in ("short", "medium", "long", "avg"):
        yield Attribute(f"load_{span}", "number", ">=", reported=True)
        yield Attribute(f"np_load_{span}", "number", ">=", reported=True)
    for kind in ("mem", "swap", "virtual"):
        yield Attribute(f"{kind}_free", "size", "<=", reported=True)
        yield Attribute(f"{kind}_total", "size", "<=", reported=True)
        yield Attribute(f"{kind}_used", "size", ">=", reported=True)


@dataclass(slots=True)
class Settings:
    """What the policy says of one node."""

    values: dict[str, Scalar] = field(default_factory=dict)
    scaling: dict[str, float] = field(default_factory=dict)
    thresholds: dict[str, Scalar] = field(default_factory=dict)
    sensors: bool = False
    weight: int = 1


@dataclass(frozen=True, slots=True)
class Requirement:
    attribute: Attribute
    holds: Callable[[Scalar], bool]


class Catalog:
    """Every attribute and resource that a policy defines, and each node's configured values.

    Raises Invalid for a policy whose attributes make no sense.
    """

    def __init__(self, policy: Policy) -> None:
        self.known = {attribute.name: attribute for attribute in _built_in()}
        given: dict[str, list[Scalar]] = {name: [] for name in policy.attributes}
        for section in policy.nodes.values():
            for name, value in section.attributes.items():
                given.setdefault(name, []).append(value)
        self.cluster: dict[str, Scalar] = {}
        self.defaults: list[Need] = []
        for name, values in given.items():
            self._declare(name, policy.attributes.get(name, AttributeConfig()), values)
        self.resources = [
            *BUILT_IN,
            *(name for name, each in self.known.items() if each.consumable),
        ]
        self.indexes = {name: index for index, name in enumerate(self.resources)}
        self.forced = [name for name, each in self.known.items() if each.requestable == "forced"]
        self.formula = self._read_formula(policy.load.formula)
        adjustments = policy.load.adjustments
        self.adjustments = self._factors(
            {"np_load_avg": 0.5} if adjustments is None else adjustments
        )
        self._plain = Settings(thresholds=self._values(policy.load.thresholds))
        self._settings: dict[str, Settings] = {}
        for hosts, section in policy.nodes.items():
            attributes = self._values(section.attributes)
            thresholds, scaling = self._values(section.thresholds), self._factors(section.scaling)
            for name in hostlist.expand(hosts):
                old = self.settings(name)
                self._settings[name] = Settings(
                    old.values | attributes,
                    old.scaling | scaling,
                    old.thresholds | thresholds,
                    old.sensors or bool(section.sensors),
                    old.weight if section.weight is None else section.weight,
                )
        self.weights = sorted({each.weight for each in (self._plain, *self._settings.values())})

    def settings(self, node: str) -> Settings:
        return self._settings.get(node, self._plain)

    def find(self, name: str) -> Attribute:
        if name not in self.known:
            hint = did_you_mean(name[:128], list(self.known))
            hint = hint if hint.startswith("Did") else "Declare it under [attributes]."
            raise Invalid(
                f"There is no attribute {name[:60]!r}.", hint, "unknown-attribute", name[:128]
            )
        return self.known[name]

    def requirement(self, text: str) -> Requirement:
        """`name`, `name=request` by the attribute's own relation, or `name OPERATOR value`."""
        found = re.fullmatch(rf"({_NAME}) *(?:(==|!=|<=|>=|<|>|=) *([^=<>\s].*))?", text.strip())
        if not found or len(text) > limits.TEXT_LENGTH:
            hint = "Write it like 'mem_free>=4G' or model=a100."
            raise Invalid(f"{text[:60]!r} is not a requirement.", hint, "bad-requirement")
        attribute, sign, written = self.find(found[1]), found[2] or "=", found[3]
        if written is None and attribute.type != "bool":
            hint = f"Write {attribute.name}=VALUE."
            raise Invalid(f"{attribute.name} needs a value.", hint, "bad-requirement")
        if attribute.numeric or attribute.type == "bool":
            if attribute.type == "size" and re.fullmatch(r"[0-9.]+", written):
                units.parse_size(written)  # a size without a unit is a mistake here too
            wanted = attribute.read(written or True)
            if sign == "=":
                return Requirement(attribute, lambda v: RELATIONS[attribute.relation](wanted, v))
            return Requirement(attribute, lambda value: RELATIONS[sign](value, wanted))
        if sign not in ("=", "==", "!="):
            raise Invalid(f"{attribute.name} is text.", "Use = or !=.", "bad-requirement")
        fold = str.lower if attribute.type == "caseless" else str
        matches = compile_pattern(fold(written))

        def holds(value: Scalar) -> bool:
            text = fold(str(value))
            words = text.replace(",", " ").split() if attribute.type == "words" else [text]
            return matches(words) != (sign == "!=")

        return Requirement(attribute, holds)

    def _declare(self, name: str, config: AttributeConfig, values: list[Scalar]) -> None:
        if name in BUILT_IN or not re.fullmatch(_NAME, name):
            hint = "Use letters, digits and underscores, and none of cpus, memory and gpus."
            raise Invalid(f"{name[:60]!r} cannot name an attribute.", hint, "bad-config")
        whole = config.total if config.consumable else config.value
        samples = [each for each in (whole, config.default, *values) if each is not None]
        built_in = self.known.get(name)
        kind = config.type or (built_in.type if built_in else _infer(samples))
        attribute = built_in or Attribute(name, kind, "==", reported=not samples)
        attribute = replace(
            attribute, type=kind, requestable=config.requestable, consumable=config.consumable
        )
        relation = attribute.relation if built_in or not attribute.numeric else "<="
        self.known[name] = attribute = replace(attribute, relation=config.relation or relation)
        problem = ""
        if config.consumable and not (attribute.numeric and attribute.relation == "<="):
            problem = "is consumable, so it must be a number or a size with the relation <="
        elif config.consumable and config.value is not None:
            problem = "is consumable, so it takes a total and no value"
        elif not config.consumable and (config.total, config.default) != (None, None):
            problem = "has a total or a default, so it needs consumable = true"
        elif not attribute.numeric and attribute.relation != "==":
            problem = "is not a number, so its relation must be =="
        if problem:
            raise Invalid(f"attributes.{name} {problem}.", code="bad-config")
        if whole is not None:
            self.cluster |= self._values({name: whole})
        if config.default and (amount := int(self._values({name: config.default})[name])):
            self.defaults.append(Need(name, amount, config.per))

    def _values(self, written: Mapping[str, Scalar]) -> dict[str, Scalar]:
        values = {name: self.find(name).read(value) for name, value in written.items()}
        for name, value in values.items():
            whole = isinstance(value, int) and 0 <= value <= limits.AMOUNT
            if self.known[name].consumable and not whole:
                message = f"The consumable {name} must be a whole amount, not {value}."
                raise Invalid(message, code="bad-config")
        return values

    def _factors(self, written: Mapping[str, float]) -> dict[str, float]:
        for name, factor in written.items():
            if not (self.find(name).numeric and math.isfinite(factor)):
                raise Invalid(
                    f"{name} cannot be scaled or adjusted by {factor}.", code="bad-config"
                )
        return dict(written)

    def _read_formula(self, text: str) -> list[tuple[str, float]]:
        """Terms of (attribute, weight); a constant has no attribute."""
        number = r"[0-9]{1,18}(?:\.[0-9]{1,18})?"
        terms = []
        for piece in re.split(r"(?<=.)(?=[+-])", "".join(text.split())):
            found = re.fullmatch(rf"([+-]?)(?:({number})|({_NAME})(?:\*({number}))?)", piece)
            name = found[3] or "" if found else ""
            counts = name in ("", *BUILT_IN) or self.find(name).numeric
            if not found or not (counts or self.find(name).type == "bool"):
                hint = "Write it like np_load_avg*2-mem_free*0.001+1."
                raise Invalid(f"load.formula cannot be {text[:60]!r}.", hint, "bad-config")
            terms.append((name, float(found[1] + (found[2] or found[4] or "1"))))
        return terms


def _infer(samples: list[Scalar]) -> AttributeType:
    if samples and all(isinstance(each, bool) for each in samples):
        return "bool"
    texts = [each for each in samples if isinstance(each, str)]
    if not texts:
        return "number"
    size = r"[0-9.]+ *[KMGTP](i?B)?"
    return "size" if all(re.fullmatch(size, each, re.IGNORECASE) for each in texts) else "text"
