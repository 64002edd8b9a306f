"""The options of sbatch, srun and salloc, and the variables that stand for them."""

from __future__ import annotations

from headway.compat.options import Option, harmless, honoured, refused, warned
from headway.compat.slurm.command import common_options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_TOPOLOGY = "A node counts as one socket of single CPUs."
_BY_CPUS = "Only nodes with at least that many CPUs in all."
_BINDING = "Each task is pinned to its own CPUs and GPUs."
_PLACEMENT = "The scheduler chooses the nodes."
_ABSENT = "There is no such plugin."
_AS_CALLER = "A job runs as the user who submits it."
_NO_BUFFERS = "There are no burst buffers."
_HOOKS = "Run it in the command, or configure a hook."
_INTERRUPT = "Ctrl-C is passed on, and a second one ends the step."
_SHARED_FILES = "Put the program where all nodes can read it."


def _of_any_job() -> list[Option]:
    return [
        honoured("-A --account", "NAME", "The queue in the tree of shares."),
        honoured("-b --begin", "TIME", "Start no earlier, as in now+1hour or 2030-01-31T18:00."),
        honoured("-D --chdir", "DIRECTORY", "The working directory."),
        honoured("--comment", "TEXT", "Kept with the job."),
        honoured("-C --constraint", "FEATURES", "Features of nodes, joined by & and |."),
        honoured("--cpus-per-gpu", "N", "CPUs for each GPU."),
        honoured("-c --cpus-per-task", "N", "CPUs for each task."),
        honoured("-d --dependency", "LIST", "Wait for other jobs, as in afterok:12:13,singleton."),
        honoured("-m --distribution", "METHOD", "block or cyclic ranks; others are refused."),
        honoured("-x --exclude", "HOSTS", "Not these nodes."),
        honoured("--exclusive", "[user|mcs]", "Whole nodes; in a step, as --exact."),
        honoured("-G --gpus", "N", "GPUs in all, as in 2 or a100:2."),
        honoured("--gpus-per-node", "N", "GPUs on each node."),
        honoured("--gpus-per-socket", "N", "As --gpus-per-node."),
        honoured("--gpus-per-task", "N", "GPUs for each task."),
        honoured("--gres", "LIST", "GPUs or consumables on each node, as in gpu:a100:2."),
        honoured("-H --hold", "", "Wait for `scontrol release`."),
        honoured("-J --job-name", "NAME", "The job's name."),
        honoured("-L --licenses", "LIST", "Consumables of the cluster, as in matlab:2."),
        honoured("--mem", "SIZE", "Memory on each node; 0 is all of it."),
        honoured("--mem-per-cpu", "SIZE", "Memory for each CPU."),
        honoured("--mem-per-gpu", "SIZE", "Memory for each GPU."),
        honoured("--mincpus", "N", "At least so many CPUs on each node."),
        honoured("--nice", "[N]", "Go later within the queue; by default 100."),
        honoured("-F --nodefile", "FILE", "As --nodelist, from a file."),
        honoured("-w --nodelist", "HOSTS", "These nodes, and others if it needs more."),
        honoured("-N --nodes", "MIN[-MAX]", "How many nodes."),
        honoured("-n --ntasks", "N", "How many tasks."),
        honoured("--ntasks-per-gpu", "N", "Tasks for each GPU."),
        honoured("--tasks-per-node --ntasks-per-node", "N", "Tasks on each node."),
        honoured("-O --overcommit", "", "Tasks share the CPUs of one task on each node."),
        honoured(
            "-p --partition", "NAMES", "It waits in all of them, and takes the first with room."
        ),
        honoured("--priority", "N", "Within the queue; 10000 is the default."),
        honoured("-Q --quiet", "", "Print errors only."),
        honoured("--reservation", "NAME", "Run in this reservation."),
        honoured("--signal", "SIGNAL[@SECONDS]", "Warn the steps, or with B: the batch shell."),
        honoured("-t --time", "LIMIT", "MINUTES, MM:SS, HH:MM:SS or DAYS-HH[:MM[:SS]]."),
        honoured("--time-min", "LIMIT", "Accept a limit as short as this, to start sooner."),
        honoured("--deadline", "TIME", "Cancel it once it can no longer end by then."),
        honoured("--wckey", "KEY", "Kept with the job."),
        honoured("--use-min-nodes", "", "Of a range of nodes, the fewest."),
        honoured("--hint", "HINT", "nomultithread: whole cores, and one thread of each."),
        honoured("--threads-per-core", "N", "1 is as --hint=nomultithread."),
        honoured("--gpu-bind", "TYPE", "none, closest, single:1 or per_task:N."),
        honoured("--tmp", "SIZE", "Only nodes with so large a disk for TMPDIR."),
        *_each(honoured, _BY_CPUS, "-B --extra-node-info S:C:T", "--cores-per-socket N"),
        honoured("--sockets-per-node", "N", _BY_CPUS),
        *common_options("-h --usage --help"),
        harmless("-v --verbose", "", "There is no more to tell."),
        harmless("--mail-user", "ADDRESS", "See --mail-type."),
        harmless("-s --oversubscribe", "", "Nodes are shared, and CPUs never."),
        harmless("--ntasks-per-core", "N", "A task never shares a CPU."),
        *_each(harmless, _BINDING, "--mem-bind TYPE", "--gres-flags FLAGS"),
        *_each(harmless, _PLACEMENT, "--switches N", "--delay-boot MINUTES"),
        *_each(harmless, _ABSENT, "--acctg-freq LIST", "--profile LIST", "--power FLAGS"),
        *_each(harmless, _ABSENT, "--network TYPE", "--cluster-constraint LIST"),
        warned("--mail-type", "EVENTS", "No mail is sent."),
        warned("-q --qos", "NAME", "It is kept with the job; limits belong to accounts."),
        warned("--ntasks-per-socket", "N", _TOPOLOGY),
        *_each(warned, _PLACEMENT, "--contiguous", "--spread-job", "--prefer FEATURES"),
        *_each(warned, "Clock rates are left alone.", "--cpu-freq RATE", "--gpu-freq RATE"),
        refused("-k --no-kill", "[off]", "A job ends if one of its nodes is lost."),
        *_each(refused, "Use --exclusive.", "-S --core-spec N", "--thread-spec N"),
        refused("--mcs-label", "LABEL", "Use --exclusive."),
        *_each(refused, _NO_BUFFERS, "--bb SPEC", "--bbf FILE"),
        *_each(refused, _AS_CALLER, "--uid USER", "--gid GROUP"),
        refused("--container", "BUNDLE", "Start the container in the job."),
        refused("--reboot", "", "Nodes are never rebooted."),
    ]


def _each(make: Callable[[str, str, str], Option], note: str, *spellings: str) -> list[Option]:
    """Options with one note, each spelt like `-S --core-spec N`."""
    options = []
    for spelling in spellings:
        names, _, last = spelling.rpartition(" ")
        options.append(make(spelling, "", note) if last[0] == "-" else make(names, last, note))
    return options


def _of_programs() -> list[Option]:
    return [
        honoured("-e --error", "PATTERN", "The file for errors."),
        honoured("--export", "LIST", "ALL, NONE, or variables as in ALL,A=1,B."),
        honoured("-i --input", "PATTERN", "The file for input."),
        honoured("--open-mode", "append|truncate", "How output files are opened."),
        honoured("-o --output", "PATTERN", "The file for output."),
        honoured("--test-only", "", "Tell when it would start, and submit nothing."),
        honoured("--propagate", "[LIMITS]", "Pass these ulimits on; by default STACK,CORE,NOFILE."),
    ]


def _of_allocations() -> list[Option]:
    return [
        harmless("--get-user-env", "[MODE]", "HOME, USER, SHELL and PATH are always set."),
        harmless("--wait-all-nodes", "0|1", "A job starts when all its nodes are ready."),
    ]


def _of_attached() -> list[Option]:
    return [
        honoured("-I --immediate", "[SECONDS]", "Give up unless it starts so soon."),
        refused("--x11", "[WHERE]", "X11 is not forwarded."),
    ]


def for_sbatch() -> list[Option]:
    return [
        honoured("-a --array", "INDICES", "Tasks, as in 0-99:2%10."),
        honoured("--export-file", "FILE", "The environment, as NAME=VALUE ended by NULs."),
        honoured("--ignore-pbs", "", "Pass over #PBS and #BSUB lines."),
        honoured("--kill-on-invalid-dep", "yes|no", "Cancel it if a dependency cannot be met."),
        honoured("--no-requeue", "", "Never run it again by itself."),
        honoured("--parsable", "", "Print the id alone."),
        honoured("--requeue", "", "Run it again after a lost node or preemption; the default."),
        honoured("-W --wait", "", "Return when it has ended, with its exit code."),
        honoured("--wrap", "COMMAND", "In place of a script."),
        refused("--batch", "FEATURES", "The script runs on the first node; use --constraint."),
        *_of_programs(),
        *_of_allocations(),
        *_of_any_job(),
    ]


def for_salloc() -> list[Option]:
    return [
        honoured("-K --kill-command", "[SIGNAL]", "For the command, if the job ends first."),
        honoured("--no-shell", "", "Return at once, and hold the nodes until `scancel`."),
        *_each(harmless, "No bell is rung.", "--bell", "--no-bell"),
        *_of_attached(),
        *_of_allocations(),
        *_of_any_job(),
    ]


def for_srun() -> list[Option]:
    return [
        honoured("--exact", "", "A step takes only the CPUs of its tasks."),
        honoured("--jobid", "ID", "Start a step in this job."),
        honoured("-K --kill-on-bad-exit", "[0|1]", "One failed task ends the others."),
        honoured("-l --label", "", "Begin each line of output with its task's rank."),
        honoured("--mpi", "TYPE", "PMI-1 is always served; pmix is refused for several tasks."),
        honoured("--multi-prog", "", "The command is a file of ranks and their commands."),
        honoured("--overlap", "", "Share CPUs with other steps."),
        honoured("-E --preserve-env", "", "Leave SLURM_NTASKS and SLURM_NNODES as they are."),
        honoured("--pty", "", "Give task 0 a terminal."),
        honoured("-r --relative", "N", "Begin at this node of the job, counted from 0."),
        harmless("-u --unbuffered", "", "Output is passed on as it comes."),
        harmless("--whole", "", "That is the default for a step."),
        harmless("--external-launcher", "", "Launchers need no option."),
        honoured("--cpu_bind --cpu-bind", "TYPE", "none: a node's tasks share the step's CPUs."),
        harmless("--accel-bind", "TYPE", _BINDING),
        *_each(harmless, _INTERRUPT, "-X --disable-status", "--quit-on-interrupt"),
        *_each(harmless, _ABSENT, "--msg-timeout SECONDS", "-T --threads N", "--compress [TYPE]"),
        *_each(harmless, _ABSENT, "--slurmd-debug LEVEL"),
        refused("--resv-ports", "[N]", "MASTER_PORT is set for a step of several tasks."),
        honoured(
            "-W --wait",
            "SECONDS",
            "With several tasks, only 0: the other tasks run on when one has ended.",
        ),
        *_each(
            harmless,
            "It matters only with --bcast.",
            "--bcast-exclude PATHS",
            "--send-libs [yes|no]",
        ),
        refused("--bcast", "[PATH]", _SHARED_FILES),
        *_each(refused, _HOOKS, "--prolog PROGRAM", "--epilog PROGRAM"),
        *_each(refused, _HOOKS, "--task-prolog PROGRAM", "--task-epilog PROGRAM"),
        refused("--het-group", "LIST", "There are no heterogeneous jobs."),
        refused("-Z --no-allocate", "", "Nothing runs outside a job."),
        *_of_attached(),
        *_of_programs(),
        *_of_any_job(),
    ]


def variables(prefix: str, keys: str) -> dict[str, str]:
    """`keys` is like `job-name time=TIMELIMIT`: a variable is named after its option by default."""
    pairs = (each.partition("=") for each in keys.split())
    return {prefix + (name or key.upper().replace("-", "_")): f"--{key}" for key, _, name in pairs}


# Those of options that have no effect, and no warning, need not be read.
OF_ANY_JOB = (
    "hint threads-per-core "
    "account clusters constraint container cpus-per-gpu exclusive gpu-bind gpu-freq gpus "
    "gpus-per-node gpus-per-task gres mem=MEM_PER_NODE mem-per-cpu mem-per-gpu no-kill overcommit "
    "partition qos reservation signal spread-job time=TIMELIMIT wckey core-spec thread-spec"
)
