"""Policies by name: Headway's own, and those that other packages add through entry points."""

from typing import TYPE_CHECKING, Generic, TypeVar

from headway.model.errors import Invalid, did_you_mean

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

Kind = TypeVar("Kind")


class Registry(Generic[Kind]):
    """The subclasses of `base` that a configuration can name. `group` is the entry points'."""

    def __init__(self, group: str, base: type[Kind], built_in: dict[str, type[Kind]]) -> None:
        self._group, self._base, self._found = group, base, built_in

    def names(self) -> list[str]:
        added = (point.name.lower() for point in self._points())
        return list(dict.fromkeys([*self._found, *added]))

    def find(self, name: str, key: str = "The policy") -> type[Kind]:
        """`key` says where the name was written, for the error."""
        if name not in self._found:
            self._found[name] = self._load(name, key)
        return self._found[name]

    def _points(self) -> "EntryPoints":
        from importlib.metadata import entry_points  # slow to import, and seldom needed

        return entry_points(group=self._group)

    def _load(self, name: str, key: str) -> type[Kind]:
        points = [each for each in self._points() if each.name.lower() == name]
        if not points:
            hint = did_you_mean(name[:128], self.names())
            raise Invalid(f"{key} cannot be {name[:40]!r}.", hint, "bad-config")
        target, hint = points[0].value, "Mend or reinstall the package that provides it."
        try:
            found = points[0].load()
        except Exception as error:  # importing another package's module can raise anything
            raise Invalid(
                f"{key}: {target} does not load: {error!r}.", hint, "bad-config"
            ) from None
        if not (isinstance(found, type) and issubclass(found, self._base)):
            message = f"{key}: {target} is not a subclass of headway.{self._base.__name__}."
            raise Invalid(message, hint, "bad-config")
        return found
