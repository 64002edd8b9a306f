"""The dashboard's forms, whose fields are all text, as the bodies of REST requests."""

import re
import shlex
from collections.abc import Mapping
from typing import Any

from headway.client import directives, options
from headway.client.job_options import OF_REQUEUES
from headway.model.errors import Invalid
from headway.model.jobs import ALL_CPUS, WHOLE_GPU, State
from headway.model.text import printable
from headway.model.units import format_duration, format_size
from headway.protocol.typed.views import JobView
from headway.web import jobs
from headway.web.access import Visitor
from headway.web.schema import NewJob, Requeue

Form = Mapping[str, str]

_OPTIONS = (
    *("name", "cpus", "memory", "gpus", "time", "array", "chdir"),
    *("queue", "partition", "project", "service_class"),
)
_OF_SHAPES = ("cpus", "time", "partition", "project", "service_class")
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:[^"$`\\]|\\.)*["]""")
_NEEDS_A_SHELL = re.compile(r"[|&;<>()$`*?\[~#\n]|^\s*\w+=")


def words_of(command: str) -> list[str]:
    """Plain words are run as they are. Pipes, variables and the like are left to `sh`."""
    if _NEEDS_A_SHELL.search(_QUOTED.sub("_", command)):
        return ["sh", "-c", command]
    return _split(command, "command")


def name_of(command: str) -> str:
    """Names are public and commands are not, so only a program that stands first is taken."""
    found = re.match(r"(?:[\w.~/-]*/)?([\w.+-]{1,100})(?=[\s;|&]|$)", command)
    return found[1] if found else "sh"


def _split(text: str, what: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise Invalid(f"The {what} cannot be read: {error}.", code="bad-command") from None


def _lines(text: str) -> list[str]:
    return [line for line in map(str.strip, text.split("\n")) if line]


def _given(form: Form, names: tuple[str, ...]) -> dict[str, Any]:
    """The fields that are filled in, and the further options, which they go before."""
    given: dict[str, Any] = {
        name: form[name].strip() for name in names if form.get(name, "").strip()
    }
    if variables := _lines(form.get("env", "")):
        given["env"] = options.pairs(variables, "NAME=VALUE")
    if items := _lines(form.get("items", "")):
        given["each_line"] = items
    given |= {"hold": True} if form.get("hold") else {}
    more = b"%b %b" % (directives.MARK, " ".join(_lines(form.get("more", ""))).encode())
    return directives.under(given, jobs.options_in(more, "Further options"))


def new_job(visitor: Visitor, form: Form) -> jobs.Draft:
    given = _given(form, _OPTIONS)
    if form.get("kind") == "script":
        if not (script := form.get("script", "")).strip():
            raise Invalid("The script is empty.", code="empty-script")
        words = _split(form.get("arguments", ""), "arguments")
        return jobs.new(visitor, NewJob(words, script, **given))
    if not (command := form.get("command", "").strip()):
        raise Invalid("The command is empty.", code="no-command")
    if (words := words_of(command)) == ["sh", "-c", command]:
        given.setdefault("name", name_of(command))
    return jobs.new(visitor, NewJob(words, **given))


def values_of(view: JobView, script: bytes | None) -> dict[str, str]:
    """The form that stands for a job, from its raw view."""
    shape: Any = view["record"]["shape"]
    needs = {each["name"]: each["amount"] for each in shape["needs"] if each["per"] == "process"}
    gpus = f"{needs['gpus'] / WHOLE_GPU:g}" if "gpus" in needs else ""
    array = view["array"]["indices"] if "array" in view else view["index"]
    cap = view["array"]["cap"] if "array" in view else None
    lines = {
        **{key: view[key] or "" for key in ("name", "queue", "partition", "project")},
        "service_class": shape["service_class"],
        "cpus": "all" if shape["cpus"] == ALL_CPUS else str(shape["cpus"]),
        "memory": format_size(needs["memory"]) if "memory" in needs else "",
        "gpus": ":".join(filter(None, (gpus and shape["gpu_model"], gpus))),
        "time": format_duration(view["time_limit"]) if view["time_limit"] else "",
        "array": "" if array is None else f"{array}%{cap}" if cap else str(array),
        "chdir": view.get("directory", ""),
    }
    words = view.get("command", [])
    is_text = words[:2] == ["sh", "-c"] and len(words) == 3 and words_of(words[2]) == words
    texts = {
        "command": "" if script is not None else words[2] if is_text else shlex.join(words),
        "arguments": "" if script is None else shlex.join(words),
        "script": "" if script is None else script.decode(errors="replace"),
    }
    # Each is as a browser gives it back.
    found = {key: printable(text) for key, text in lines.items()}
    found |= {
        key: re.sub("\r\n?", "\n", text).replace("\0", "\ufffd") for key, text in texts.items()
    }
    return found | {"kind": "command" if script is None else "script"}


def job_like(visitor: Visitor, earlier: str, before: Form, form: Form) -> jobs.Draft:
    """Only what was edited counts, so that nothing is lost in being shown."""
    edited = {
        key: text for key, text in form.items() if text.strip() != before.get(key, "").strip()
    }
    emptied = {key for key, text in edited.items() if not text.strip()}
    if needed := emptied.intersection(("name", "command", "script", "chdir")):
        raise Invalid(
            f"The {min(needed).replace('chdir', 'directory')} is empty.", code="bad-option"
        )
    words = words_of(edited["command"].strip()) if "command" in edited else []
    words = _split(edited["arguments"], "arguments") if "arguments" in edited else words
    changes = NewJob(words, edited.get("script"), **_given(edited, _OPTIONS))
    draft = jobs.like(visitor, earlier, changes, "arguments" in edited)
    _use_defaults(draft.submission, {key for key in emptied if getattr(changes, key, "") is None})
    return draft._replace(body=[earlier, dict(form)])


def _use_defaults(submission: Any, names: set[str]) -> None:
    shape = submission["shape"]
    shape["needs"] = [each for each in shape["needs"] if each["name"] not in names]
    for name in names.intersection(_OF_SHAPES):
        shape.pop(name, None)
    for name in names.intersection(("queue", "array")):
        submission.pop(name, None)
    if "gpus" in names:
        shape.pop("gpu_model", None)
    if "project" in names:  # whose queue it had
        submission.pop("queue", None)


def requeue(form: Form) -> Requeue:
    given: dict[str, Any] = {
        key: form[key].strip() for key in OF_REQUEUES if form.get(key, "").strip()
    }
    if "env" in given:
        given["env"] = options.pairs(_lines(given["env"]), "NAME=VALUE")
    which = form.get("which", "")
    states = [state for state in State if which == f"only-{state}"]
    flags = {name: bool(form.get(name)) for name in ("hold", "downstream")}
    return Requeue(failed=which == "failed", state=states, **flags, **given)
