"""The text of a headway.toml, once it has been found sound."""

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
