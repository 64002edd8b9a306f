"""Templates, and the filters with which they word things. Whatever they insert is escaped."""

import shlex
import time
from collections.abc import Mapping
from functools import cache
from typing import Any
from urllib.parse import urlencode

import jinja2
from litestar import Request
from markupsafe import Markup

from headway.model import hostlist
from headway.model.jobs import LIVE
from headway.model.text import counted, printable
from headway.model.units import format_duration, format_size
from headway.protocol.typed.views import Cause, JobView
from headway.web import drawing

_REASONS = {
    "array-cap": "The array's cap on tasks",
    "begin": "Not yet its time",
    "budget": "Its project cannot pay for it",
    "class-limit": "Its class is at a limit",
    "project-limit": "Its project is at a limit",
    "dependency": "Waits for another job",
    "dependency-never-met": "Its dependency cannot be met",
    "fair-share": "Other queues come first",
    "load": "Nodes are overloaded",
    "locality": "Waits for preferred nodes",
    "preempting": "Others are making way",
    "priority": "Behind other jobs",
    "queue-limit": "Its queue is at its limit",
    "requirement": "No node meets its requirement",
    "reservation": "Nodes are reserved",
    "resources": "Waits for resources",
    "submit-rule": "The submit rule is judging it",
    "user-limit": "Its user is at a limit",
    "would-delay": "Would delay an earlier job",
}
_TIME_ELEMENT = '<time datetime="%Y-%m-%dT%H:%M:%SZ">%Y-%m-%d %H:%M UTC</time>'
_NOUNS = {"cpus": "CPUs", "gpus": "GPUs"}
_LIMITS = {
    "max": "at once",
    "max_running": "running",
    "max_jobs": "unfinished",
    "max_per_job": "a job",
    "max_time": "a job",
}


def render(request: Request[Any, Any, Any], name: str, /, **values: Any) -> str:
    @cache  # a list has the same few in every row
    def link(**changes: object) -> str:
        """This page's address, with some parameters changed, or dropped if they are None."""
        query = {key: value for key, value in {**request.query_params, **changes}.items() if value}
        return f"?{urlencode(query)}"

    return _TEMPLATES.get_template(f"{name}.html").render(
        visitor=request.scope.get("user"),
        path=request.scope["path"],
        link=link,
        searched=request.query_params.get("q", ""),
        **{"now": time.time(), **values},
    )


def _words(code: str) -> str:
    return code.replace("-", " ").replace("_", " ")


def _reason(code: str) -> str:
    return _REASONS.get(code) or _words(code).capitalize()


def _duration(seconds: float) -> str:
    """Without the fractions that would make a live page flicker."""
    return "<1s" if 0 < seconds < 1 else format_duration(max(0, int(seconds)))


def _amount(value: float, resource: str) -> str:
    if resource == "memory":
        return format_size(value) if value else "0"
    return f"{value:,.2f}".rstrip("0").rstrip(".")


def _needs(view: JobView) -> str:
    parts = [
        counted(view["cpus"], "CPU"),
        counted(view["gpus"], "GPU") if view["gpus"] else "",
        format_size(view["memory"]) if view["memory"] else "",
    ]
    return " · ".join(filter(None, parts))


def _note(job: JobView) -> str:
    notes = [
        ", ".join(f"{count:,} {_words(state)}" for state, count in job.get("tasks", {}).items()),
        *(f"{each['node']} is silent" for each in job["silent_nodes"][:1]),
        job["reason"] and _reason(job["reason"]),
        "" if job["state"] == "completed" else job["message"],
        job["comment"],
        next(iter(job["comments"].values()), ""),
    ]
    return " · ".join(filter(None, notes))


def _heading(word: str) -> str:
    return _NOUNS.get(word) or _words(word).capitalize()


def _clock(moment: float) -> Markup:
    """The page's script rewrites it in the reader's time zone."""
    when = time.gmtime(min(moment, 2**35))
    return Markup(time.strftime(_TIME_ELEMENT, when))


def _cause(cause: Cause) -> Markup:
    if cause["at"] is None:
        return Markup.escape(cause["message"])
    return _clock(cause["at"]).join(cause["message"].split("{at}"))


def _prose(text: str) -> Markup:
    """Messages set commands and options in backticks."""
    parts = (Markup.escape(printable(part)) for part in text.split("`"))
    code = Markup("<code>{}</code>")
    return Markup().join(code.format(part) if n % 2 else part for n, part in enumerate(parts))


@cache
def _badge(state: str) -> Markup:
    words = "node silent" if state == "silent" else _words(state)
    return Markup('<span class="badge {}">{}</span>').format(state, words)


def _job_state(job: Mapping[str, Any]) -> Markup:
    badge = _badge("stopping" if job["stopping"] else job["state"])
    return badge + " " + _badge("silent") if job.get("silent_nodes") else badge


def _cards(held: list[tuple[int, float]]) -> str:
    whole = ", ".join(str(card) for card, share in held if share >= 1)
    parts = [f"{share:g} of GPU {card}" for card, share in held if share < 1]
    return ", ".join(filter(None, [whole and f"GPU{'s' * (',' in whole)} {whole}", *parts]))


def _amounts(amounts: Mapping[str, float]) -> str:
    return ", ".join(
        counted(value, _NOUNS[key][:-1]) if key in _NOUNS else f"{_amount(value, key)} {key}"
        for key, value in amounts.items()
    )


def _limits(settings: Mapping[str, Any]) -> list[str]:
    """Of a class or a project, whose amounts are as they were written."""
    found: list[str] = []
    for key, words in _LIMITS.items():
        if isinstance(value := settings.get(key), dict):
            found += (
                f"{amount} {_NOUNS.get(name, name)} {words}" for name, amount in value.items()
            )
        elif value is not None:
            found.append(f"{value} {words}")
    for whom in ("user", "project"):
        if each := settings.get(f"each_{whom}"):
            found += (f"{text} for each {whom}" for text in _limits(each))
    return found


def _spelt_out(value: object) -> object:
    """Escaping does not stop a control character from reversing the text around it."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


class _Environment(jinja2.Environment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """Views are dictionaries, so `job.name` looks for a key first."""
        if type(obj) is dict and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)


_TEMPLATES = _Environment(
    loader=jinja2.PackageLoader("headway.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=_spelt_out,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals |= {"drawing": drawing, "LIVE": LIVE}
_TEMPLATES.filters |= {
    "amount": _amount,
    "amounts": _amounts,
    "badge": _badge,
    "cards": _cards,
    "job_state": _job_state,
    "cause": _cause,
    "limits": _limits,
    "prose": _prose,
    "clock": _clock,
    "colour": drawing.colour,
    "counted": counted,
    "duration": _duration,
    "heading": _heading,
    "hosts": hostlist.fold,
    "needs": _needs,
    "note": _note,
    "number": "{:,}".format,
    "percent_of": drawing.percent,
    "reason": _reason,
    "shell": shlex.join,
    "size": format_size,
    "words": _words,
    "zip": zip,
}
