"""Seeded inputs for parsers. Near misses get further into a parser than noise does."""

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st

from headway.model.errors import HeadwayError

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    phases=(Phase.explicit, Phase.generate, Phase.shrink),
    suppress_health_check=[HealthCheck.too_slow],
)

_AWKWARD = [
    *"0123456789-+.,:;%_[]{}()|&!=<>*?\\\"' \t\n\0",
    *("é", "İ", "\u0663", "\u00b2", "\u212a", "\ufeff", "\r\n", "\U0001f4a5"),
    *("nan", "inf", "1e999", "-1", "9" * 30, "9" * 5000, "0" * 30, "(" * 2000),
]


def near_misses(samples, rng, count):
    """Samples with a few pieces cut out, doubled, or put in."""
    is_text = isinstance(samples[0], str)
    for _ in range(count):
        text = rng.choice(samples)
        for _ in range(rng.randint(1, 3)):
            start = rng.randint(0, len(text))
            end = start + rng.choice((0, 0, 1, 1, 2, 8))
            other = rng.choice(samples)
            odd = rng.choice(_AWKWARD) if is_text else rng.randbytes(rng.choice((1, 1, 4)))
            at = rng.randint(0, len(other))
            middle = rng.choice((text[:0], odd, odd, 2 * text[start:end], other[at : at + 6]))
            text = text[:start] + middle + text[end:]
        yield text


def accepted(parse, inputs):
    """Each input that parses, with its result. The others must be refused in words."""
    results, refused = [], 0
    for each in inputs:
        try:
            results.append((each, parse(each)))
        except HeadwayError as error:
            refused += 1
            assert error.code and error.message, each
        except Exception as error:
            raise AssertionError(f"{each[:300]!r} is not refused in words") from error
    assert results and refused, "the inputs try only one side"
    return results


def lists_of(elements, most=8):
    return st.lists(elements, min_size=1, max_size=most)
