"""Sets of task indices, kept as ranges so that ten million cost no more than ten."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import pairwise

from headway.model import limits
from headway.model.errors import Invalid

# (first, last, step), with `last` a member. Ranges ascend, and their spans do not overlap.
Range = tuple[int, int, int]
Indices = tuple[Range, ...]


def parse(text: str) -> tuple[Indices, int | None]:
    """The indices and the cap on running tasks in `1-100:2,200%10`."""
    listed, has_cap, cap = text.replace(" ", "").partition("%")
    if has_cap and not re.fullmatch(r"0*[1-9][0-9]{0,8}", cap):
        raise _malformed(text, "The cap after % must be a positive number.")
    pieces = listed.split(",")
    if len(pieces) > limits.ARRAY_RANGES:
        raise _malformed(text, f"It may have at most {limits.ARRAY_RANGES:,} ranges.")
    ranges = []
    for piece in pieces:
        found = re.fullmatch(r"([0-9]{1,18})(?:-([0-9]{1,18})(?::([0-9]{1,9}))?)?", piece)
        if not found:
            raise _malformed(text, "Write it like 1-100, 1,5,9 or 0-99:2%10.")
        first, last, step = int(found[1]), int(found[2] or found[1]), int(found[3] or 1)
        if last < first or step < 1:
            raise _malformed(text, "A range must count upwards.")
        if last > limits.TASK_INDEX:
            raise _malformed(text, f"The highest index allowed is {limits.TASK_INDEX:,}.")
        ranges.append((first, last - (last - first) % step, step))
    indices = _disjoint(tuple(sorted(ranges)), text)
    if count(indices) > limits.ARRAY_TASKS:
        raise _malformed(text, f"An array may have at most {limits.ARRAY_TASKS:,} tasks.")
    return indices, int(cap) if has_cap else None


def _disjoint(ranges: Indices, text: str) -> Indices:
    if any(before[1] >= after[0] for before, after in pairwise(ranges)):
        if count(ranges) > limits.ARRAY_RANGES:
            raise _malformed(text, "Its ranges overlap.")
        ranges = tuple((index, index, 1) for index in sorted(set(members(ranges))))
    joined: list[Range] = []
    for first, last, step in ranges:
        if joined and step == joined[-1][2] == 1 and joined[-1][1] + 1 == first:
            first = joined.pop()[0]
        joined.append((first, last, step))
    return tuple(joined)


def _malformed(text: str, hint: str) -> Invalid:
    return Invalid(f"{text[:60]!r} is not a valid array.", hint, "bad-array")


def to_text(indices: Indices) -> str:
    return ",".join(
        str(first) if first == last else f"{first}-{last}" + (f":{step}" if step > 1 else "")
        for first, last, step in indices
    )


def count(indices: Indices) -> int:
    return sum((last - first) // step + 1 for first, last, step in indices)


def members(indices: Indices) -> Iterator[int]:
    for first, last, step in indices:
        yield from range(first, last + 1, step)


def contains(indices: Indices, index: int) -> bool:
    return any(index in range(first, last + 1, step) for first, last, step in indices)


def split(indices: Indices, low: int, high: int) -> tuple[Indices, Indices]:
    """The members from `low` to `high` inclusive, and all the others."""
    inside: list[Range] = []
    outside: list[Range] = []
    for place, (first, last, step) in enumerate(indices):
        if first > high:
            return tuple(inside), (*outside, *indices[place:])
        whole = range(first, last + 1, step)
        below, through = len(range(first, low, step)), len(range(first, high + 1, step))
        parts = (
            (outside, whole[:below]),
            (inside, whole[below:through]),
            (outside, whole[through:]),
        )
        for side, part in parts:
            if part:
                side.append((part[0], part[-1], step))
    return tuple(inside), tuple(outside)


def parse_reference(text: str) -> tuple[int, Indices | None]:
    """The job, and the tasks if any are named, in `12`, `12_3` or `12_[1-5,9]`."""
    found = re.fullmatch(r"([0-9]{1,18})(?:_([0-9,:-]+)|_\[([0-9,:%-]+)\])?", text.strip())
    if not found:
        hint = "Write a job like 12, a task like 12_3, and several like 12_[1-5]."
        raise Invalid(f"{text[:40]!r} is not a job id.", hint, "bad-job-id")
    listed = found[2] or found[3]
    return int(found[1]), parse(listed)[0] if listed else None


def partition(indices: Indices, chosen: list[int]) -> tuple[Indices, Indices]:
    """The members that are in the ascending list `chosen`, and all the others."""
    inside: list[Range] = []
    outside: list[Range] = []
    for first, last, step in indices:
        for index in chosen[bisect_left(chosen, first) : bisect_right(chosen, last)]:
            if (index - first) % step == 0:
                inside.append((index, index, 1))
                if index > first:
                    outside.append((first, index - step, step))
                first = index + step
        if first <= last:
            outside.append((first, last, step))
    return tuple(inside), tuple(outside)
