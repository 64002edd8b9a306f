"""A command's options as one table, which drives parsing, help and the docs."""

from __future__ import annotations

import sys

from headway.model.errors import HeadwayError, Invalid, did_you_mean
from headway.model.text import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence

HEADINGS = {
    "honoured": "Options",
    "no effect": "Accepted without effect",
    "no effect, warns": "Accepted without effect, with a warning",
    "refused": "Refused",
}


class Option:
    """`names` is like `-A --account`; the last of them, without dashes, is the option's `key`.

    `takes` is empty for a flag, `NAME` for a value, `[NAME]` for an optional one, and `A B` for
    two, which are handed on with a blank between them.
    """

    __slots__ = ("key", "names", "note", "status", "takes")

    def __init__(self, status: str, names: str, takes: str, note: str) -> None:
        self.status = status
        self.names = names.split()
        self.key = self.names[-1].lstrip("-")
        self.takes = takes
        self.note = note


def honoured(names: str, takes: str, note: str) -> Option:
    return Option("honoured", names, takes, note)


def harmless(names: str, takes: str, note: str) -> Option:
    """Accepted without effect, and without a warning, as it could not change the result."""
    return Option("no effect", names, takes, note)


def warned(names: str, takes: str, note: str) -> Option:
    """Accepted without effect, with `note` in a warning."""
    return Option("no effect, warns", names, takes, note)


def refused(names: str, takes: str, note: str) -> Option:
    return Option("refused", names, takes, note)


def _brief(option: Option) -> str:
    """As in `[-A name]`, `[--mem=size]` or `[--nice[=n]]`, with NULs for blanks."""
    name, takes = option.names[0], option.takes.lower()
    if len(name) > 2 or takes.startswith("["):
        name = option.names[-1]
        takes = f"[={takes[1:]}" if takes.startswith("[") else takes and f"={takes}"
    return f"[{name}{' ' * (len(name) == 2 and bool(takes))}{takes}]".replace(" ", "\0")


class Given:
    """The options that were given, by key and in order, and the operands. A flag's value is ""."""

    def __init__(self, pairs: Iterable[tuple[str, str]] = (), operands: Iterable[str] = ()) -> None:
        self.pairs = list(pairs)
        self.operands = list(operands)
        self._last = dict(self.pairs)

    def __contains__(self, key: str) -> bool:
        return key in self._last

    def __getitem__(self, key: str) -> str:
        """The last value of an option that was given."""
        return self._last[key]

    def get(self, key: str, default: str = "") -> str:
        return self._last.get(key, default)

    def every(self, key: str) -> list[str]:
        return [value for each, value in self.pairs if each == key]

    def listed(self, key: str) -> list[str]:
        """The items of all its values, each a list with commas."""
        return [item for value in self.every(key) for item in value.split(",") if item]

    def last_of(self, *keys: str) -> str | None:
        """Which of several rival options came last."""
        return next((key for key, _ in reversed(self.pairs) if key in keys), None)

    def over(self, weaker: Given) -> Given:
        """As if the options of `weaker` had been written before these."""
        return Given(weaker.pairs + self.pairs, self.operands)


class Table:
    """With `getopt`, options follow GNU's rules: `-ab`, `-n4`, `--name=x`, and `--na x` for short.

    Without, each is one whole word, such as `-hold_jid`, and its values are the words after it.
    The option whose key is `help` prints the table and exits. There, `sections` gives headings
    with the keys of their options, the last of them for all others, and `more` comes at the end.
    """

    def __init__(
        self,
        command: str,
        usage: str,
        options: Sequence[Option],
        getopt: bool = True,
        sections: Mapping[str, str] = {"Options": ""},
        more: str = "",
    ) -> None:
        self.sections, self.more = sections, more
        self.command = command
        self.usage = usage
        self.options = options
        self.getopt = getopt
        self.by_name = {name: option for option in options for name in option.names}
        self._warned: set[str] = set()

    def parse(self, words: Sequence[str], mixed: bool = True) -> Given:
        """With `mixed`, options may follow operands; otherwise the first operand ends them."""
        rest = list(reversed(words))
        found: list[tuple[str, str]] = []
        operands: list[str] = []
        while rest:
            word = rest.pop()
            if word == "--":
                break
            if not word.isascii():
                self._check_spelling(word)
            if word == "-" or not word.startswith("-"):
                operands.append(word)
                if not mixed:
                    break
            elif not self.getopt:
                found.append(self._whole(word, rest))
            elif word.startswith("--"):
                found.append(self._long(word, rest))
            else:
                found += self._short(word, rest)
        return Given(found, [*operands, *reversed(rest)])

    def use(self, name: str, value: str = "") -> tuple[str, str]:
        """The key and value for one use of an option, after any warning or refusal."""
        option = self.by_name[name]
        if option.status == "refused":
            raise self.unsupported(name)
        if option.status == "no effect, warns" and option.key not in self._warned:
            self._warned.add(option.key)
            self.warn(f"{name} has no effect. {option.note}")
        if option.key == "help":
            print(self.synopsis() if name == "--usage" else self.help_text())
            raise SystemExit(0)
        return option.key, value

    def warn(self, message: str) -> None:
        print(f"{self.command}: warning: {printable(message)}", file=sys.stderr)

    def spelling(self, option: Option) -> str:
        names = ", ".join(option.names)
        if self.getopt and option.takes.startswith("["):
            return f"{names}[={option.takes[1:]}"
        return f"{names} {option.takes}".rstrip()

    def synopsis(self) -> str:
        import textwrap

        forms = sorted(
            (_brief(option) for option in self.options if option.status == "honoured"),
            key=lambda form: (form.startswith("[--"), form.lower()),
        )
        text = " ".join([f"Usage: {self.command}", *forms, self.usage.partition("] ")[2]])
        lines = textwrap.wrap(text, 100, subsequent_indent=" " * 7, break_on_hyphens=False)
        return "\n".join(lines).replace("\0", " ")

    def help_text(self) -> str:
        import textwrap

        lines = [f"Usage: {self.command} {self.usage}"]
        groups: dict[str, list[Option]] = {
            each: [] for each in (*self.sections, *HEADINGS.values())
        }
        named = {key: heading for heading, keys in self.sections.items() for key in keys.split()}
        named |= dict.fromkeys(("help", "version"), "Help options")
        for option in self.options:
            usual = named.get(option.key, list(self.sections)[-1])
            heading = usual if option.status == "honoured" else HEADINGS[option.status]
            groups.setdefault(heading, []).append(option)
        for heading, options in groups.items():
            if options:
                lines += ["", f"{heading}:"]
            for option in options:
                start = f"  {self.spelling(option):32}  "
                lines += textwrap.wrap(
                    option.note, 100, initial_indent=start, subsequent_indent=" " * 36
                )
        return "\n".join([*lines, "", self.more]).rstrip()

    def _check_spelling(self, word: str) -> None:
        """A word processor or a web page turns dashes and blanks into their look-alikes."""
        import unicodedata

        name = word.partition("=")[0] if word.startswith("--") else word[:2]
        for place, letter in enumerate(name):
            is_dash = unicodedata.category(letter) == "Pd" or letter == "\N{MINUS SIGN}"
            in_option = word[0] == "-" or (is_dash and not place and word[-1:] != letter)
            if in_option and not letter.isascii():
                called = f"U+{ord(letter):04X}, {unicodedata.name(letter, 'a stray byte').lower()}"
                hint = "Type the option afresh, with plain hyphens and blanks."
                message = f"'{printable(word[:60])}' has the character {called}."
                raise Invalid(message, hint, "bad-option")

    def _whole(self, word: str, rest: list[str]) -> tuple[str, str]:
        if word not in self.by_name:
            raise self.unknown(word)
        if self.by_name[word].status == "refused":
            raise self.unsupported(word)
        if self.by_name[word].takes.startswith("["):
            return self.use(word, rest.pop() if rest and not rest[-1].startswith("-") else "")
        count = self.value_count(word, rest[-1] if rest else "")
        return self.use(word, " ".join([self._value(word, rest) for _ in range(count)]))

    def _long(self, word: str, rest: list[str]) -> tuple[str, str]:
        name, has_value, value = word.partition("=")
        if name not in self.by_name:
            near = {each.key: full for full, each in self.by_name.items() if full.startswith(name)}
            if not near:
                raise self.unknown(name)
            if len(near) > 1:
                hint = f"It could be {', '.join(near.values())}."
                raise Invalid(f"option '{name}' is ambiguous.", hint, "unknown-option")
            (name,) = near.values()
        takes = self.by_name[name].takes
        if has_value and not takes:
            raise Invalid(f"option '{name}' doesn't allow an argument", code="bad-option")
        if not has_value and takes and not takes.startswith("["):
            value = self._value(name, rest)
        return self.use(name, value)

    def _short(self, word: str, rest: list[str]) -> list[tuple[str, str]]:
        found: list[tuple[str, str]] = []
        for place, letter in enumerate(word[1:], 2):
            if (name := "-" + letter) not in self.by_name:
                hint = f"See {self.command} --help."
                raise Invalid(f"invalid option -- '{letter}'.", hint, "unknown-option")
            if takes := self.by_name[name].takes:
                value = word[place:] or ("" if takes.startswith("[") else self._value(name, rest))
                return [*found, self.use(name, value)]
            found.append(self.use(name))
        return found

    def _value(self, name: str, rest: list[str]) -> str:
        if not rest:
            raise self.lacks_value(name)
        return rest.pop()

    # A dialect may replace these.

    def value_count(self, name: str, following: str) -> int:
        return len(self.by_name[name].takes.split())

    def unsupported(self, name: str) -> HeadwayError:
        note = self.by_name[name].note
        return Invalid(f"option '{name}' is not supported.", note, "refused-option")

    def lacks_value(self, name: str) -> HeadwayError:
        hint = f"Write {name} {self.by_name[name].takes}."
        return Invalid(f"option '{name}' requires an argument.", hint, "bad-option")

    def unknown(self, name: str) -> HeadwayError:
        hint = did_you_mean(name, list(self.by_name))
        if not hint.startswith("Did"):
            hint = f"See {self.command} {'--help' if self.getopt else '-help'}."
        return Invalid(f"unrecognized option '{name[:60]}'.", hint, "unknown-option")
