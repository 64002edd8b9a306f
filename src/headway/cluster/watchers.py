"""The index from a job to the jobs that depend on it."""

from headway.model.jobs import Dependency, Job

EACH_TASK = -1  # in place of an index, for a dependency that goes task by task


def key_of(dependency: Dependency) -> int | None:
    return EACH_TASK if dependency.kind == "same-index" else dependency.index


class Watchers(dict[int, dict[int | None, dict[int, None]]]):
    """`watchers[job][index]` has the ids of the live jobs that depend on that job, or that task.

    A dependency that has been met stays here, since a requeue can undo that.
    """

    def add(self, job: Job) -> None:
        for each in job.after + job.settled:
            self.setdefault(each.job, {}).setdefault(key_of(each), {})[job.id] = None

    def remove(self, job: Job) -> None:
        for watched, key in {(each.job, key_of(each)) for each in job.after + job.settled}:
            by_key = self[watched]
            del by_key[key][job.id]
            if not by_key[key]:
                del by_key[key]
            if not by_key:
                del self[watched]
