"""Commands that start without Click, whose import takes longer than all else that they do.

Their parameters are data. A command line that is plainly right is read here. Any other goes to
Click, which is given the same parameters, and so gives all help, errors and completions.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any


class Parameter:
    """Takes what `click.option` or `click.argument` does, and serves as that decorator too."""

    def __init__(self, word: str, name: str = "", choices: Sequence[str] = (), **how: Any) -> None:
        self.word, self.choices, self.how = word, choices, how
        self.name = name or word.lstrip("-").replace("-", "_")
        self.is_option = word.startswith("-")
        self.repeats = how.get("multiple") or how.get("nargs") == -1

    def __call__(self, command: Any) -> Any:
        import click

        if not self.is_option:
            return click.argument(self.word, **self.how)(command)
        how: dict[str, Any] = self.how | (
            {"type": click.Choice(self.choices)} if self.choices else {}
        )
        return click.option(self.word, self.name, **how)(command)


class Command:
    """It has one argument. If it `launches`, all that follows the first word belongs to that."""

    def __init__(
        self, function: Callable[..., None], parameters: Sequence[Parameter], launches: bool
    ) -> None:
        self.function, self.parameters, self.launches = function, parameters, launches

    def read(self, words: Sequence[str]) -> dict[str, Any] | None:
        """The function's arguments, or None if Click must look at these words."""
        options = {each.word: each for each in self.parameters if each.is_option}
        values: dict[str, Any] = {
            each.name: () if each.repeats else False if each.how.get("is_flag") else None
            for each in self.parameters
        }
        rest, loose, is_command = iter(words), [], False
        for word in rest:
            if word == "--" or not word.startswith("-"):
                is_command = word == "--"
                loose += [] if is_command else [word]
                loose += rest if is_command or self.launches else ()
                continue
            flag, equals, text = word.partition("=")
            if (option := options.get(flag)) is None:
                return None
            if option.how.get("is_flag"):
                value: object = None if equals else True
            else:
                value = text if equals else next(rest, None)
            if value in (None, "--") or (option.choices and value not in option.choices):
                return None
            values[option.name] = (*values[option.name], value) if option.repeats else value
        (argument,) = (each for each in self.parameters if not each.is_option)
        if not argument.repeats:
            return values | {argument.name: loose[0]} if len(loose) == 1 else None
        if argument.how.get("required") and not loose:
            return None
        values[argument.name] = tuple(loose)
        return values | {"is_command": is_command} if self.launches else values


def command(
    *parameters: Parameter, launches: bool = False
) -> Callable[[Callable[..., None]], Command]:
    return lambda function: Command(function, parameters, launches)
