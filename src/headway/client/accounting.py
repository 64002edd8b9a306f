"""Reports and the audit trail, as the commands, Python and the web server ask for them."""

from __future__ import annotations

import csv
import io
import re
import time
from datetime import UTC, datetime

from headway.client import options
from headway.model.errors import Invalid
from headway.model.text import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Mapping
    from typing import Any

    from headway.client.wire import Asker
    from headway.protocol.typed.accounting import AuditEntry, Report


def past(when: Any) -> float:
    """`7d` ago; a date, which begins in UTC as the periods do; or any other moment."""
    if not isinstance(when, str):
        return options.moment(when)
    if re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", when := when.strip()):
        try:
            return max(0.0, datetime.fromisoformat(when).replace(tzinfo=UTC).timestamp())
        except ValueError:
            raise Invalid(f"There is no date {when}.", code="bad-moment") from None
    return max(0.0, options.moment(when) if "-" in when else time.time() - options.seconds(when))


def report(asker: Asker, since: Any, until: Any, by: Any, **fields: Any) -> Report:
    start, end = past(since), None if until in (None, "") else past(until)
    if end is not None and end < start:
        raise Invalid("The period ends before it begins.", code="bad-moment")
    keys = [key.strip() for each in options.several(by) for key in each.split(",") if key.strip()]
    if wrong := [key for key in keys if key not in ("user", "project", "queue", "class")]:
        hint = "Choose among user, project, queue and class."
        raise Invalid(f"A report cannot be by {wrong[0][:40]!r}.", hint, "bad-option")
    for name in ("users", "projects", "queues"):
        fields[name] = options.several(fields.get(name))
    return asker.ask("report", since=start, until=end, by=list(dict.fromkeys(keys)), **fields)


def audit(asker: Asker, since: Any, until: Any, **fields: Any) -> Iterator[AuditEntry]:
    """Newest first."""
    fields |= {"since": past(since or 0), "until": past(until) if until else None}
    cursor = None
    while True:
        page = asker.ask("audit", cursor=cursor, **fields)
        yield from page["entries"]
        if (cursor := page["next"]) is None:
            return


def as_csv(keys: list[str], rows: Iterable[Mapping[str, object]]) -> str:
    """Text that a spreadsheet would take for a formula gets an apostrophe before it."""

    def cell(value: object) -> object:
        if isinstance(value, str):
            return ("'" if value.lstrip()[:1] in tuple("=+-@") else "") + printable(value)
        return round(value, 6) if isinstance(value, float) else value

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(keys)
    writer.writerows([cell(row[key]) for key in keys] for row in rows)
    return text.getvalue()
