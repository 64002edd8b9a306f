"""Patterns such as `a100&(fast|big*)&!old`: wildcards joined by and, or and not."""

import re
from collections import deque
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase

from headway.model.errors import Invalid

Matcher = Callable[[Sequence[str]], bool]  # a wildcard holds if it matches any of the words

_DEEPEST = 32
_TOKEN = r"[|&!()]|(?:\[[^\]]*\]|[^|&!()])+"


def compile_pattern(text: str) -> Matcher:
    tokens = deque(filter(None, map(str.strip, re.findall(_TOKEN, text))))
    try:
        matcher = _either(tokens, 0)
        if not tokens:
            return matcher
    except (IndexError, ValueError):
        pass
    hint = "Write it like a100, 'v*|a*' or 'fast&!(old|small)'."
    raise Invalid(f"{text[:60]!r} is not a pattern.", hint, "bad-requirement")


def _either(tokens: deque[str], depth: int) -> Matcher:
    choices = [[_single(tokens, depth)]]
    while tokens and tokens[0] in "|&":
        if tokens.popleft() == "|":
            choices.append([])
        choices[-1].append(_single(tokens, depth))
    return lambda words: any(all(part(words) for part in choice) for choice in choices)


def _single(tokens: deque[str], depth: int) -> Matcher:
    token = tokens.popleft()
    if token in "|&)" or depth > _DEEPEST:
        raise ValueError
    if token == "!":
        negated = _single(tokens, depth + 1)
        return lambda words: not negated(words)
    if token == "(":
        inner = _either(tokens, depth + 1)
        if tokens.popleft() != ")":
            raise ValueError
        return inner
    return lambda words: any(fnmatchcase(word, token) for word in words)
