"""What clients make of a log. Offsets are bytes, from the start of the chosen log."""

from typing import TypedDict


class LogPage(TypedDict):
    """Without colours, and with only the last state of each progress bar."""

    text: str
    rest: str  # a last line that is not finished; the next page has it again
    start: int  # where the page before it ends
    end: int  # where the next one begins
    size: int
    is_last: bool  # it has all that was written so far


class LogMatch(TypedDict):
    offset: int  # where a page that shows it begins
    line: int
    text: str


class LogMatches(TypedDict):
    matches: list[LogMatch]
    next: int | None  # where to go on, if the end has not been reached
    next_line: int
