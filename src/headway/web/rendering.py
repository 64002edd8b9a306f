"""Templates, and the filters with which they word things. Whatever they insert is escaped."""

import shlex
import time
from typing import Any
from urllib.parse import urlencode

import jinja2
from litestar import Request
from markupsafe import Markup

from headway.model import hostlist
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
    "user-limit": "Its user is at a limit",
    "would-delay": "Would delay an earlier job",
}


def render(request: Request[Any, Any, Any], name: str, /, **values: Any) -> str:
    def link(**changes: object) -> str:
        """This page's address, with some parameters changed, or dropped if they are None."""
        query = {key: value for key, value in {**request.query_params, **changes}.items() if value}
        return f"?{urlencode(query)}"

    return _TEMPLATES.get_template(f"{name}.html").render(
        visitor=request.scope.get("user"),
        path=request.scope["path"],
        link=link,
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
        job["reason"] and _reason(job["reason"]),
        "" if job["state"] == "completed" else job["message"],
        job["comment"],
        next(iter(job["comments"].values()), ""),
    ]
    return " · ".join(filter(None, notes))


def _heading(word: str) -> str:
    return {"cpus": "CPUs", "gpus": "GPUs"}.get(word) or word.capitalize()


def _clock(moment: float) -> Markup:
    """The page's script rewrites it in the reader's time zone."""
    when = time.gmtime(min(moment, 2**35))
    texts = (time.strftime(form, when) for form in ("%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M UTC"))
    return Markup('<time datetime="{}">{}</time>').format(*texts)


def _cause(cause: Cause) -> Markup:
    if cause["at"] is None:
        return Markup.escape(cause["message"])
    return _clock(cause["at"]).join(cause["message"].split("{at}"))


def _spelt_out(value: object) -> object:
    """Escaping does not stop a control character from reversing the text around it."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("headway.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=_spelt_out,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals |= {"drawing": drawing}
_TEMPLATES.filters |= {
    "amount": _amount,
    "cause": _cause,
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
}
