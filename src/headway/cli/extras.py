"""Commands that need an optional part of the installation name it."""

from importlib.util import find_spec

from headway.model.errors import Refused


def need_extra(extra: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        hint = f"Install it with: pip install 'headway[{extra}]'"
        what = "A plot" if extra == "plot" else f"`headway {extra}`"
        raise Refused(f"{what} needs the extra named {extra}.", hint, "missing-extra")
