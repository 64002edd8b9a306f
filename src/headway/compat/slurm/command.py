"""What Slurm's commands have in common: some options, and the wording of their errors."""

from __future__ import annotations

import os
import sys
import time

from headway.compat.options import Given, Option, Table, honoured
from headway.compat.slurm import CLUSTER, RELEASE
from headway.model.errors import HeadwayError, Unreachable
from headway.model.text import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

NO_SUCH_JOB = "Invalid job id specified"
NO_CONTROLLER = "Unable to contact slurm controller (connect failure)"
NEVER_FITS = "Requested node configuration is not available"

# Programs and people search for Slurm's words, so those follow Headway's own explanation.
_WORDS = {
    code: words
    for codes, words in (
        ("unknown-job bad-job-id unknown-step", NO_SUCH_JOB),
        ("unknown-partition", "Invalid partition name specified"),
        ("partition-closed", "Required partition not available (inactive or drain)"),
        ("partition-forbidden", "User's group not permitted to use this partition"),
        ("node-count", "Node count specification invalid"),
        ("too-few-nodes", "Requested nodes are busy"),
        ("unknown-node bad-hosts bad-node-name", "Invalid node name specified"),
        ("unknown-dependency bad-dependency", "Job dependency problem"),
        ("bad-array", "Invalid job array specification"),
        ("never-fits bad-shape", NEVER_FITS),
        ("bad-requirement bad-feature", "Invalid feature specification"),
        ("bad-gres", "Invalid generic resource (gres) specification"),
        ("bad-license", "Invalid license specification"),
        (
            "over-time-limit past-deadline",
            "Requested time limit is invalid (missing or exceeds some limit)",
        ),
        ("unknown-reservation", "Requested reservation is invalid"),
        ("reservation-forbidden", "Access denied to requested reservation"),
        ("not-owner not-operator", "Access/permission denied"),
        ("already-ended", "Job has already finished"),
        ("already-running", "Job is no longer pending execution"),
        ("not-running", "Job is pending execution"),
        ("allocation-cancelled", "Job/step already completing or completed"),
        ("not-suspended", "Job is not suspended"),
        ("attached", "Only batch jobs are accepted or processed"),
        (
            "unknown-queue bad-queue parent-queue queue-forbidden "
            "unknown-project project-forbidden",
            "Invalid account or account/partition combination specified",
        ),
        ("unknown-class class-forbidden", "Invalid qos specification"),
        (
            "over-limit over-budget",
            "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)",
        ),
    )
    for code in codes.split()
}
_SHORTAGES = {
    "node cpus": "CPU count per node",
    "node memory": "Memory specification",
    "node tmp": "Temporary disk specification",
}
_BAD_USAGE = ("unknown-option", "bad-option", "refused-option")


class Failure(HeadwayError):
    """An error that is already in Slurm's words. With `bare`, no command name goes before it."""

    def __init__(self, message: str, status: int = 1, bare: bool = False) -> None:
        super().__init__(message)
        self.status = status
        self.bare = bare


def say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def words_for(code: str, otherwise: str) -> str:
    return _WORDS.get(code, otherwise)


def complainer(name: str, lead: str = "", usage_status: int = 1) -> Callable[[HeadwayError], int]:
    """A module's `complain`. `lead` begins the line for a request that was not granted."""
    lead = lead or f"{name}: error: "

    def complain(error: HeadwayError) -> int:
        if isinstance(error, Failure):
            say(str(error) if error.bare else f"{name}: error: {error}")
            return error.status
        if error.code in _BAD_USAGE:
            say(f"{name}: {error}")
            return usage_status
        say(f"{name}: error: {error}")
        if error.code == "never-fits" and error.subject in _SHORTAGES:
            say(f"{name}: error: {_SHORTAGES[error.subject]} can not be satisfied")
        if isinstance(error, Unreachable) and error.code != "node-unreachable":
            say(lead + NO_CONTROLLER)
        elif error.code in _WORDS:
            say(lead + _WORDS[error.code])
        return 1

    return complain


def common_options(help_names: str = "--usage --help") -> list[Option]:
    return [
        honoured("-M --cluster --clusters", "NAMES", f"Must include `{CLUSTER}` or `all`."),
        honoured("-V --version", "", f"Print `slurm {RELEASE}`."),
        honoured(help_names, "", "Print these options."),
    ]


def federation_options(*names: str) -> list[Option]:
    return [honoured(name, "", "There is one cluster, and that is shown.") for name in names]


def parse(
    table: Table, argv: Sequence[str], variables: Mapping[str, str] = {}, mixed: bool = True
) -> Given:
    given = table.parse(argv, mixed)
    if "version" in given:
        print(f"slurm {RELEASE}")
        raise SystemExit(0)
    for key in ("cpu-bind", "mem-bind", "hint"):
        if given.get(key).lower() == "help":
            from headway.compat.slurm.type_help import HELP

            print(HELP[key])
            raise SystemExit(0)
    if given.get("gres") == "help":
        print("Valid gres options are:\ngpu[:type][:count]\nCONSUMABLE[:count]")
        raise SystemExit(0)
    if "quiet" in given and "verbose" in given and "job-name" in (o.key for o in table.options):
        raise Failure("don't specify both --verbose (-v) and --quiet (-Q)")
    given = given.over(from_environment(table, variables))
    check_cluster(given)
    return given


def from_environment(table: Table, variables: Mapping[str, str]) -> Given:
    """`variables` gives the option for which each one stands."""
    pairs = []
    for variable, name in variables.items():
        if (value := os.environ.get(variable)) is not None:
            if table.by_name[name].takes:
                pairs += [table.use(name, value)] if value else []
            elif value.lower() not in ("0", "no", "false"):
                pairs.append(table.use(name))
    return Given(pairs)


def check_cluster(given: Given) -> None:
    if (names := given.listed("clusters")) and not {CLUSTER, "all", "-1"} & set(names):
        raise Failure(f"No cluster '{names[0]}' known by database. This one is '{CLUSTER}'.")


def json_options() -> list[Option]:
    return [
        honoured("--json", "[PARSER]", "Print JSON, in the shape of Slurm 25.11's."),
        honoured("--yaml", "[PARSER]", "As --json, which parsers of YAML read too."),
    ]


def verbose_option() -> Option:
    return honoured("-v --verbose", "", "List the options that are in force.")


def tell_options(table: Table, given: Given) -> None:
    """What --verbose begins with."""
    if "verbose" not in given:
        return
    shown = {key: value or "set" for key, value in sorted(dict(given.pairs).items())}
    shown["verbose"], rule = str(len(given.every("verbose"))), f"{'-' * 20} {'-' * 20}"
    lines = (f"{key:20}: {value}" for key, value in shown.items())
    for line in ("defined options", rule, *lines, rule, "end of defined options"):
        say(f"{table.command}: {line}")


def tell_settings(given: Given, flags: str, others: str) -> None:
    """What --verbose puts before a listing. Each word is NAME, or NAME=OPTION where they differ."""
    if "verbose" not in given:
        return
    shown = {}
    for word in (flags + " " + others).split():
        name, key = word.partition("=")[0], word.rpartition("=")[2]
        is_flag = word in flags.split()
        shown[name] = str(key in given).lower() if is_flag else given.get(key) or "(null)"
    shown |= {"iterate": given.get("iterate", "0"), "verbose": str(len(given.every("verbose")))}
    lines = (printable(f"{name:11} = {value}") for name, value in sorted(shown.items()))
    print("-" * 29, *lines, "-" * 29, "", time.ctime(), sep="\n")


def with_exit_codes(complain: Callable[[HeadwayError], int]) -> Callable[[HeadwayError], int]:
    """SLURM_EXIT_ERROR and SLURM_EXIT_IMMEDIATE choose those of a failure of the command's own."""

    def chosen(error: HeadwayError) -> int:
        usual, is_busy = complain(error), str(error).endswith("Requested nodes are busy")
        code = os.environ.get("SLURM_EXIT_IMMEDIATE" if is_busy else "SLURM_EXIT_ERROR", "")
        return int(code) if code.isascii() and code.isdigit() and len(code) < 4 else usual

    return chosen


def listed(given: Given, key: str) -> list[str]:
    """The items of an option's last value, so that the command line beats a variable."""
    return [item for item in given.get(key).split(",") if item]
