"""The log on a job's page: what there is to choose from, what is chosen, and its last page."""

from typing import Any
from urllib.parse import urlencode

from headway.client.logview import choice, pages
from headway.client.logview.source import Source
from headway.model import indices
from headway.model.errors import HeadwayError
from headway.protocol.typed.views import LogPart
from headway.web.access import Visitor, digest


def of(
    visitor: Visitor,
    job: str,
    attempt: int | None,
    rank: int | None,
    stream: str | None,
    shown: str,
) -> dict[str, Any] | None:
    """`shown` is the key of the log that the browser has, and keeps up by itself."""
    logs = visitor.ask("log-files", job=job)
    if not logs["files"]:
        return None
    attempts = list(dict.fromkeys(each["attempt"] for each in logs["files"]))
    attempt = attempt if attempt in attempts else None
    files = choice.chosen(logs, attempt)
    streams = list(dict.fromkeys(each["stream"] for each in files))
    of_stream = [each for each in files if each["stream"] == stream] or [
        each for each in files if each["stream"] == streams[0]
    ]
    part = next((each for each in of_stream if rank in each["ranks"]), of_stream[0])
    chosen = {"attempt": attempt, "rank": next(iter(part["ranks"]), None), "stream": part["stream"]}
    has_earlier = any(
        each["start"] and not each["is_pack"]
        for each in logs["files"]
        if each["attempt"] == attempts[-1]
    )
    card: dict[str, Any] = {
        **chosen,
        "attempts": attempts,
        "whole": "All attempts" if has_earlier else "Latest attempt",
        "streams": streams,
        "ranks": {each["ranks"][0]: _ranks_text(each) for each in of_stream if each["ranks"]},
        "part": part,
        "is_shared": len({n for e in of_stream if e["path"] == part["path"] for n in e["ranks"]})
        > 1,
        "has_others": len(files) > 1,
        "query": urlencode({key: value for key, value in chosen.items() if value is not None}),
        "key": digest([job, chosen, part["node"], part["path"], part["start"]]),
        "page": None,
        "problem": "",
    }
    if shown != card["key"]:
        try:
            with visitor.connection() as connection:
                card["page"] = pages.before(Source(connection, logs["id"], part))
        except HeadwayError as error:
            card["problem"] = "The file is not there." if error.code == "no-file" else error.message
    return card


def _ranks_text(part: LogPart) -> str:
    ranks = indices.to_text(indices.parse(",".join(map(str, part["ranks"])))[0])
    return f"Rank{'s' * (len(part['ranks']) > 1)} {ranks} on {part['node']}"
