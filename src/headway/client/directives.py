"""The `#HEADWAY` lines at the top of a script, and those there for other commands."""

from __future__ import annotations

import os

from headway.client import job_options
from headway.model.errors import Invalid, did_you_mean

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping
    from typing import Any

MARK = b"#HEADWAY"
# Options that say one thing in two ways, or that cannot go together.
_RIVALS = (("mem", "memory"), ("each", "each_line", "each_row"), ("output", "output_pack"))
_MOST_LINES = 1000
FOREIGN_MARKS = (b"#SBATCH", b"#$", b"#PBS", b"#BSUB")  # of several, the first counts


def heading(script: bytes) -> Iterator[tuple[int, bytes]]:
    """The comments before its first command, with their line numbers."""
    for number, line in enumerate(script.split(b"\n"), 1):
        if (line := line.strip()).startswith(b"#"):
            yield number, line
        elif line:
            return


def foreign(script: bytes) -> list[tuple[int, bytes, bytes]]:
    """Its options for sbatch or qsub: each line's number, mark and words."""
    marks = [mark for mark in FOREIGN_MARKS if mark in script]
    return [
        (number, mark, words)
        for number, line in (heading(script) if marks else ())
        for mark in marks
        if line.startswith(mark)
        and ((words := line[len(mark) :].strip())[:1] == b"-" or mark == b"#SBATCH")
    ]


def check_native(script: bytes) -> None:
    for number, mark, _ in foreign(script):
        message = f"Line {number} of the script is a {mark.decode()} line, which is not read here."
        hint = "Write it as a #HEADWAY line or give it as an option; or use `headway submit`."
        raise Invalid(message, hint, "bad-directive")


def edited(old: bytes, new: bytes) -> dict[str, Any]:
    """The options that an edit has added or changed. The others have had their effect."""
    if [each[1:] for each in foreign(old)] != [each[1:] for each in foreign(new)]:
        message = "The script's lines for sbatch or qsub have changed."
        raise Invalid(message, "Submit it afresh.", "bad-directive")
    before = read(old, "The old script")
    return {key: each for key, each in read(new, "The script").items() if each != before.get(key)}


def read(script: bytes, name: str) -> dict[str, Any]:
    """As keywords for a JobSpec."""
    import shlex

    found: dict[str, Any] = {}
    lines = [(at, line) for at, line in heading(script) if line.split()[0] == MARK]
    if len(lines) > _MOST_LINES:
        raise Invalid(f"{name} has more than {_MOST_LINES:,} #HEADWAY lines.", code="bad-directive")
    for number, line in lines:
        try:
            if len(line) > 1 << 16:
                raise ValueError("It is longer than 64K")
            _take(found, shlex.split(os.fsdecode(line[len(MARK) :]), comments=True))
        except ValueError as error:
            raise Invalid(f"{name}, line {number}: {error}.", code="bad-directive") from None
        except Invalid as error:
            message = f"{name}, line {number}: {error.message}"
            raise Invalid(message, error.hint, "bad-directive") from None
    return found


def _take(found: dict[str, Any], words: list[str]) -> None:
    by_flag, rest = {each.flag: each for each in job_options.OF_JOBS.values()}, iter(words)
    for word in rest:
        flag, equals, text = word.partition("=")
        if (option := by_flag.get(flag)) is None:
            raise Invalid(f"There is no option {flag[:40]!r}.", did_you_mean(flag, list(by_flag)))
        if not option.metavar and equals:
            raise Invalid(f"{flag} takes no value.")
        value = (text if equals else next(rest, None)) if option.metavar else True
        if value is None:
            raise Invalid(f"{flag} needs a value.")
        if option.name not in ("array", "output", "error"):  # these may depend on the items
            draft: Any = {"shape": {}, "program": {}}
            job_options.fill(draft, job_options.OF_JOBS, {option.name: value})
        found[option.name] = (*found.get(option.name, ()), value) if option.repeats else value


def under(given: Mapping[str, Any], written: Mapping[str, Any]) -> dict[str, Any]:
    """What is given goes before what the script says. Variables add up."""
    table = job_options.OF_JOBS
    own = {each.name for each in job_options.in_effect(table, given)}
    beaten = own.union(*(rivals for rivals in _RIVALS if own.intersection(rivals)))
    merged = {**given, **{key: value for key, value in written.items() if key not in beaten}}
    if "env" in own and "env" in written:
        merged["env"] = table["env"].read(written["env"]) | table["env"].read(given["env"])  # type: ignore[operator]
    return merged
