"""`qstat -j`: find the jobs, and describe them as text or as XML."""

from headway.client.wire import Connection
from headway.compat.gridengine import jobs
from headway.compat.gridengine.command import Failure, show
from headway.compat.gridengine.jobs import Job
from headway.compat.gridengine.listings import details_xml
from headway.compat.gridengine.listings.details import OBSTACLES, Description, reason_of
from headway.compat.gridengine.site import Site


def describe(site: Site, texts: list[str], in_xml: bool) -> int:
    connection = site.connection
    if not texts:
        return _summarize(connection, in_xml)
    finder = jobs.Finder(connection, texts, ["*"])
    found = {job.id: job for text in texts for job in finder.named(text)}
    if not found and not in_xml:
        raise Failure("Following jobs do not exist: ", ", ".join(texts))
    described = [Description(job, connection) for job in found.values()]
    if described:
        successors = _dependents(connection, min(found))
        for each in described:
            each.successors = successors
    if in_xml:
        show(details_xml.of_jobs(site, described) if described else details_xml.of_none(texts))
    else:
        show(line for each in described for line in ("=" * 62, *each.lines()))
    return 0


def _dependents(connection: Connection, after: int) -> list[Job]:
    """One page is looked through, so that a long queue does not slow every qstat -j."""
    page = connection.ask("jobs", select={"states": ["pending"]}, cursor=after, raw=True)
    return [Job(view) for view in page["jobs"] if view["record"]["after"]]


def _summarize(connection: Connection, in_xml: bool) -> int:
    groups: dict[str, list[int]] = {}
    for job in jobs.listed(connection, select={"states": ["pending"]}):
        reason = reason_of(job)
        other = f"Jobs can not run yet ({reason or 'resources'})"
        groups.setdefault(OBSTACLES[reason][1] if reason in OBSTACLES else other, []).append(job.id)
    if in_xml:
        show(details_xml.of_messages(groups))
    elif not groups:
        print("scheduling info:            There are no messages available\n")
    else:
        print(
            "\n\n".join(f"{text}\n\t" + ",\t".join(map(str, ids)) for text, ids in groups.items())
        )
    return 0
