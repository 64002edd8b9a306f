"""A whole request as a native submission."""

from __future__ import annotations

from headway.compat.gridengine import labels, values
from headway.compat.gridengine.command import tell
from headway.compat.gridengine.requests.program import Program, of_the_submitter
from headway.compat.gridengine.requests.request import Request
from headway.compat.gridengine.requests.shaping import Shaping
from headway.compat.gridengine.site import Site
from headway.model.errors import HeadwayError, Invalid

TYPE_CHECKING = False
if TYPE_CHECKING:
    from headway.protocol.typed import drafts
    from headway.protocol.typed.views import JobView

_AT_ONCE_SECONDS = 3
_MAIL = {"b": ("start",), "e": ("end",), "a": ("fail", "requeue")}


class Submission:
    """`job` and `blobs` are what the controller is sent for a `Request`."""

    def __init__(self, request: Request, site: Site) -> None:
        self._request, self._site, given = request, site, request.given
        if given.get("w", "n") not in ("e", "w", "n", "p", "v"):
            raise values.bad_value(f'invalid option argument "-w {given["w"][:40]}"')
        if set("".join(given.every("m"))) - set("beasn,"):
            wrong = f'Wrong mail options list format "{given["m"][:40]}"'
            raise values.bad_value(f"{wrong} specified to -m option")
        name = request.name
        shaping = Shaping(request, site)
        program = Program(request, site, shaping.environment)
        self.blobs = program.blobs.by_key()
        self.facts = labels.facts_of(request, shaping, of_the_submitter(request))
        self.job: drafts.Submission = {
            "name": name,
            "command": program.command,
            "shape": shaping.shape,
            "program": program.fields | shaping.program | self._mail(),
            "rules": self._rules(),
            "queue": given.get("P"),
            "priority": self._priority(),
            "array": self._array(),
            "after": self._after("hold_jid") + self._after("hold_jid_ad"),
            "held": "h" in given,
            "begin": values.moment("a", given["a"]) if "a" in given else None,
            "labels": labels.packed(self.facts),
        }
        if "ar" in given:
            if (reservation := values.integer(given["ar"])) is None:
                raise values.not_a_number(given["ar"])
            shaping.shape["reservation"] = reservation

    def _mail(self) -> drafts.Program:
        given = self._request.given
        letters = "".join(given.every("m")).rpartition("n")[2]
        events = [each for letter in "bea" if letter in letters for each in _MAIL[letter]]
        addresses = [f"mailto:{each}" for each in given.listed("M") or [""]]
        return {"notify_to": addresses, "notify_on": events} if events else {}

    def _rules(self) -> drafts.Rules:
        if self._request.interactive:
            return {"attached": True, "rerun": False}
        rules: drafts.Rules = {"rerun": self._request.says("r"), "forgiving": True}
        return rules | {"requeue_on_exit": labels.EXIT_AGAIN, "hold_on_exit": labels.EXIT_ERROR}

    def _priority(self) -> int:
        text = self._request.given.get("p", "0")
        if (priority := values.integer(text)) is None or not -1023 <= priority <= 1024:
            wrong = f'invalid priority "{text[:40]}".'
            raise values.bad_value(f"{wrong}  Must be an integer from -1023 to 1024")
        return priority

    def _array(self) -> str:
        given, tasks = self._request.given, self._request.tasks
        cap = values.integer(given.get("tc", "0"))
        if cap is None or cap < 0 or (cap and not tasks):
            raise Invalid('invalid "task concurrency" value in job request')
        if not tasks:
            return ""
        if not tasks[0]:
            raise Invalid("job rejected: 0 is an invalid task id")
        return values.range_text(*tasks) + (f"%{cap}" if cap else "")

    def _after(self, key: str) -> list[drafts.Dependency]:
        """Names are looked up now, and jobs that are gone are no obstacle."""
        if not (texts := self._request.given.listed(key)):
            return []
        from headway.compat.gridengine import jobs

        if key == "hold_jid_ad" and not self._request.tasks:
            option = '"-hold_jid_ad" option with an array job (using "-t" option)'
            raise Invalid(f"Can only specify {option}")
        finder = jobs.Finder(self._site.connection, texts)
        after: list[drafts.Dependency] = []
        for text in texts:
            if text[0].isdigit() and not text.isdigit() and not finder.named(text):
                raise Invalid(f'denied: job "{text[:40]}" not found')
            if text.isdigit() and not finder.is_known(text):
                self._request.table.warn(f"-{key}: there is no job {text[:40]} to wait for.")
            for job in finder.named(text):
                kind = "any" if key == "hold_jid" else self._by_task(job.view)
                after.append({"kind": kind, "job": job.id})
        return after

    def _by_task(self, other: JobView) -> str:
        assert self._request.tasks
        first, last, step = self._request.tasks
        theirs = array["indices"] if (array := other["record"]["array"]) else []
        if list(map(tuple, theirs)) == [(first, last - (last - first) % step, step)]:
            return "same-index"
        if theirs and theirs[0][0] == first and abs(theirs[-1][1] - last) < max(step, theirs[0][2]):
            return "any"  # in other steps, so tasks do not pair off
        raise Invalid(
            "This array job must have the same range of sub-tasks as the dependent array job "
            "specified with -hold_jid_ad"
        )

    def is_only_a_question(self) -> bool:
        return "verify" in self._request.given or self._request.given.get("w") in ("v", "p")

    def answer(self) -> None:
        """For `-verify`, `-w v` and `-w p`, which submit nothing."""
        if "verify" in self._request.given:
            from headway.compat.gridengine.listings import details

            details.print_unsubmitted(self.job)
            return
        try:
            forecast = self._site.connection.ask("dry-run", job=self.job, blobs=self.blobs)
        except HeadwayError as error:
            if error.code != "never-fits":
                raise
            raise Invalid(f"{error} verification: no suitable queues") from None
        causes = [each for each in forecast["causes"] if each["code"] not in _OWN_CAUSES]
        if self._request.given["w"] == "p" and causes:
            raise Invalid(f"{causes[0]['message']} verification: no suitable queues")
        slots = f"possible assignment with {self.job['shape'].get('procs')} slots"
        print(f"verification: found {slots if 'pe' in self.facts else 'suitable queue(s)'}")

    def reworded(self, error: HeadwayError) -> HeadwayError:
        """A refusal by the controller, in the words that scripts look for."""
        given = self._request.given
        if error.code == "unknown-queue" and "P" in given:
            return Invalid(
                f'job rejected: the requested project "{given["P"][:60]}" does not exist'
            )
        if error.code == "unknown-reservation":
            return Invalid(f"the advance reservation id {given['ar']} is invalid")
        if error.code == "never-fits":
            return Invalid(f"error: no suitable queues. {error.message}")
        return error

    def starts_at_once(self, job: int) -> bool:
        """Otherwise it is cancelled. All the tasks of an array must have started."""
        connection, named = self._site.connection, [str(job)]
        wait = {"jobs": named, "until": "started", "patience": _AT_ONCE_SECONDS}
        (view,) = connection.ask("wait", **wait)["jobs"]
        if view["state"] != "pending" and not view.get("tasks", {}).get("pending"):
            return True
        connection.ask("cancel", select={"ids": named}, reason="It could not start at once.")
        if view["state"] != "pending":
            tell(f"Only some tasks of job {job} could start; they have been stopped.")
        return False


_OWN_CAUSES = ("held", "dependency", "begin")
