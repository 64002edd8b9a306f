"""The forms that submit, resubmit and requeue, and what they are sent to."""

from typing import Annotated, Any

from litestar import get, post
from litestar.params import FromPath, JSONBody, QueryParameter

from headway.client.triage import mending
from headway.client.triage.filters import FAILED
from headway.model.errors import Forbidden, Invalid, NotFound, Refused
from headway.protocol.typed.views import JobView
from headway.web import forms, jobs
from headway.web.access import Visitor
from headway.web.calls import PAGE, Call, Key
from headway.web.rendering import render

Like = Annotated[str, QueryParameter(pattern=r"^([0-9]{1,18}(_[0-9]{1,9})?)?$")]
Form = JSONBody[dict[str, str]]

_SENT: dict[str, Any] = {"sync_to_thread": True, "status_code": 200}


def _earlier(visitor: Visitor, job: str) -> tuple[JobView, dict[str, str]]:
    view = visitor.ask("show", job=job, raw=True)
    if view["user"] != visitor.user:
        message = f"Job {view['label']} belongs to {view['user']}."
        raise Forbidden(message, "Only they can submit it again.", "not-owner")
    with visitor.connection() as connection:
        script = None if view["script"] is None else mending.stored_script(connection, view)
    return view, forms.values_of(view, script)


def _draft(visitor: Visitor, like: str, form: forms.Form) -> jobs.Draft:
    if like:
        return forms.job_like(visitor, like, _earlier(visitor, like)[1], form)
    return forms.new_job(visitor, form)


@get("/submit", **PAGE)
def submit_form(request: Call, like: Like = "") -> str:
    visitor = request.user
    earlier, values = _earlier(visitor, like) if like else (None, {"kind": "command"})
    partitions = visitor.ask("partitions")["partitions"]
    choices = {
        "partition": [each["name"] for each in partitions if not each["hidden"]],
        "project": [each["name"] for each in visitor.ask("projects", user="")["projects"]],
        "service_class": [each["name"] for each in visitor.ask("classes")["classes"]],
        "queue": visitor.ask("access", users=[visitor.user])["queues"][visitor.user],
    }
    return render(request, "submit", earlier=earlier, form=values, choices=choices)


@post("/submit/preview", media_type="text/html", **_SENT)
def preview(request: Call, data: Form, like: Like = "") -> str:
    """What would become of the job. A refusal is an answer like any other here."""
    try:
        why = jobs.dry_run(request.user, _draft(request.user, like, data))
    except (Invalid, Refused, NotFound) as error:
        return render(request, "preview", why=None, error=error)
    return render(request, "preview", why=why, error=None)


@post("/submit", **_SENT)
def submit(request: Call, data: Form, like: Like = "", key: Key = None) -> dict[str, str]:
    made = jobs.submit(request.user, _draft(request.user, like, data), key)["label"]
    return {"go": f"/jobs/{made}", "done": f"Submitted job {made}."}


@get("/jobs/{job:str}/requeue", **PAGE)
def requeue_form(request: Call, job: FromPath[str]) -> str:
    view = request.user.ask("show", job=job, raw=True)
    if not view["may_change"]:
        raise Forbidden(f"Job {view['label']} belongs to {view['user']}.", code="not-owner")
    failed = {state: count for state, count in view.get("tasks", {}).items() if state in FAILED}
    return render(request, "requeue", job=view, failed=failed, form=forms.values_of(view, None))


@post("/jobs/{job:str}/requeue", **_SENT)
def requeue(request: Call, job: FromPath[str], data: Form, key: Key = None) -> dict[str, str]:
    asked = forms.requeue(data)
    count = jobs.requeue(request.user, job, asked, key)
    is_of_tasks = (asked.failed or asked.state) and not asked.downstream
    what = f"{count:,} of the tasks of job {job}" if is_of_tasks else f"job {job}"
    return {"go": f"/jobs/{job}", "done": f"Requeued {what}."}


ROUTES = [submit_form, preview, submit, requeue_form, requeue]
