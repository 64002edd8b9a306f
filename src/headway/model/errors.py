"""Errors that a user can cause or meet. Each gives the fact and, where there is one, a way out."""


class HeadwayError(Exception):
    """The base of every error that Headway raises.

    `code` is a stable name for programs; `message` and `hint` are for people and may be reworded.
    Where one resource or attribute is the cause, `subject` is its name.
    """

    def __init__(self, message: str, hint: str = "", code: str = "", subject: str = "") -> None:
        super().__init__(f"{message} {hint}" if hint else message)
        self.message = message
        self.hint = hint
        self.code = code
        self.subject = subject


class Invalid(HeadwayError):
    """The request is malformed, whatever state the cluster is in."""


class Refused(HeadwayError):
    """The request is well formed, but the cluster cannot grant it. Nothing has changed."""


class NotFound(Refused):
    """There is no such job, node, reservation or attribute."""


class Forbidden(Refused):
    """The caller may not do this."""


class Unreachable(HeadwayError):
    """The controller, or the node that has the answer, does not respond."""


class TimedOut(HeadwayError):
    """A wait ended before the jobs did."""


def did_you_mean(word: str, known: "list[str] | tuple[str, ...]") -> str:
    """A hint that names the nearest known word, or else all of them if they are not too many."""
    import difflib  # slow to import, and needed only after a mistake

    if near := difflib.get_close_matches(word, known, n=1):
        return f"Did you mean {near[0]!r}?"
    if len(known) > 100:
        nearest = difflib.get_close_matches(word, known, n=10, cutoff=0)
        return f"The nearest of {len(known):,}: {', '.join(nearest)}."
    return f"Known: {', '.join(sorted(known))}." if known else ""
