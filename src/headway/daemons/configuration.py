"""The text of a headway.toml: reading one that is sound, and writing one."""

from typing import Any

from headway.model import limits
from headway.model.errors import Invalid


def read_config(path: str) -> str:
    """The text of a file that has been found sound."""
    from headway.model.config import parse
    from headway.scheduling.scheduler import check

    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(limits.CONFIG_BYTES + 1)
        check(parse(text))
    except UnicodeError:
        raise Invalid(f"{path} is not UTF-8.", "Save it as that.", "bad-config") from None
    except Invalid as error:
        raise Invalid(f"{path}: {error.message}", error.hint, error.code) from None
    return text


def toml_text(tables: dict[str, Any]) -> str:
    import tomli_w

    return tomli_w.dumps(_without_unset(tables))


def _without_unset(value: Any) -> Any:
    """TOML has no null."""
    if isinstance(value, list):
        return list(map(_without_unset, value))
    if not isinstance(value, dict):
        return value
    return {key: _without_unset(each) for key, each in value.items() if each is not None}
