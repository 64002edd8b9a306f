"""The options of sbatch, srun and salloc, and the variables that stand for them."""

from __future__ import annotations

from headway.compat.options import Option, honoured, refused, warned
from headway.compat.slurm.command import common_options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_SO_MANY = "Only nodes with at least so many."
_NO_NETWORK = "The network's layout is not known."
_ABSENT = "There is no such plugin."
_AS_CALLER = "Only your own: a job runs as the user who submits it."
_NO_BUFFERS = "There are no burst buffers."
_NO_CONTAINERS = "Use --container-image."
_RELAYED = "Messages go through the controller."

SECTIONS = {
    "Parallel run options": "account array begin chdir cpus-per-task dependency distribution error "
    "export export-file hold immediate input job-name jobid kill-on-bad-exit label licenses "
    "mail-type mail-user mpi multi-prog nodes ntasks ntasks-per-node open-mode output overcommit "
    "overlap partition pty qos relative signal time time-min unbuffered wait wrap",
    "Constraint options": "constraint contiguous exclude mem mincpus nodefile nodelist prefer "
    "reservation tmp",
    "Consumable resources related options": "exact exclusive gres mem-per-cpu oversubscribe whole",
    "Affinity/Multi-core options": "cores-per-socket cpu-bind extra-node-info hint mem-bind "
    "ntasks-per-core ntasks-per-socket sockets-per-node threads-per-core",
    "GPU scheduling options": "accel-bind cpus-per-gpu gpu-bind gpus gpus-per-node gpus-per-socket "
    "gpus-per-task gres-flags mem-per-gpu ntasks-per-gpu",
    "Other options": "",
}


def _of_any_job() -> list[Option]:
    return [*_of_requests(), *_of_hardware(), *_without_effect()]


def _of_requests() -> list[Option]:
    return [
        honoured("-A --account", "NAME", "The project, or else the queue in the tree of shares."),
        honoured("-b --begin", "TIME", "Start no earlier, as in now+1hour or 2030-01-31T18:00."),
        honoured("-D --chdir", "DIRECTORY", "The working directory."),
        *_each(honoured, "Kept with the job.", "--comment TEXT", "--extra TEXT", "--wckey KEY"),
        honoured("-C --constraint", "FEATURES", "Of nodes, as in a&b, a|b, [a|b] or [a*2&b*1]."),
        honoured("--prefer", "FEATURES", "Wait a little for nodes that have these."),
        honoured("--contiguous", "", "Nodes that follow each other."),
        honoured("--cpus-per-gpu", "N", "CPUs for each GPU."),
        honoured("-c --cpus-per-task", "N", "CPUs for each task."),
        honoured("-d --dependency", "LIST", "Wait for other jobs, as in afterok:12:13,singleton."),
        honoured("-x --exclude", "HOSTS", "Not these nodes."),
        honoured("--exclusive", "[user|mcs|topo]", "Whole nodes; in a step, as --exact."),
        honoured("-s --oversubscribe", "", "Share nodes with other jobs, as is usual."),
        honoured("-G --gpus", "N", "GPUs in all, as in 2 or a100:2."),
        honoured("--gpus-per-node", "N", "GPUs on each node."),
        honoured("--gpus-per-task", "N", "GPUs for each task."),
        honoured("--gres", "LIST", "GPUs or consumables on each node, as in gpu:a100:2."),
        honoured("--tres-per-task", "LIST", "As in cpu=4,gres/gpu=1."),
        honoured("-H --hold", "", "Wait for `scontrol release`."),
        honoured("-J --job-name", "NAME", "The job's name."),
        honoured("-L --licenses", "LIST", "Consumables of the cluster, as in matlab:2."),
        honoured("-k --no-kill", "[off]", "Go on without a lost node, unless that is the first."),
        honoured("--mail-type", "EVENTS", "When to send mail, as in END,FAIL."),
        honoured("--mail-user", "ADDRESSES", "To whom; by default to you."),
        honoured("--mem", "SIZE", "Memory on each node; 0 is all of it."),
        honoured("--mem-per-cpu", "SIZE", "Memory for each CPU."),
        honoured("--mem-per-gpu", "SIZE", "Memory for each GPU."),
        honoured("--mincpus", "N", "At least so many CPUs on each node."),
        honoured("--nice", "[N]", "Go later within the queue; by default 100."),
        honoured("-F --nodefile", "FILE", "As --nodelist, from a file."),
        honoured("-w --nodelist", "HOSTS", "These nodes, and others if it needs more."),
        honoured("-N --nodes", "MIN[-MAX]", "How many nodes."),
        honoured("-n --ntasks", "N", "How many tasks."),
        honoured("--ntasks-per-tres --ntasks-per-gpu", "N", "Tasks for each GPU."),
        honoured("--tasks-per-node --ntasks-per-node", "N", "Tasks on each node."),
        honoured("--oom-kill-step", "[0|1]", "Running out of memory ends all tasks; not 0."),
        honoured("-O --overcommit", "", "Tasks share the CPUs of one task on each node."),
        honoured(
            "-p --partition", "NAMES", "It waits in all of them, and takes the first with room."
        ),
        honoured("--priority", "N", "Within the queue; 10000 is the default."),
        honoured("-q --qos", "NAME", "The service class."),
        honoured("-Q --quiet", "", "Print errors only."),
        honoured("--reservation", "NAME", "Run in this reservation."),
        honoured("--signal", "SIGNAL[@SECONDS]", "Warn the steps, or with B: the batch shell."),
        honoured("--spread-job", "", "As many nodes as it can get, with tasks dealt evenly."),
        honoured("-t --time", "LIMIT", "MINUTES, MM:SS, HH:MM:SS or DAYS-HH[:MM[:SS]]."),
        honoured("--time-min", "LIMIT", "Accept a limit as short as this, to start sooner."),
        honoured("--deadline", "TIME", "Cancel it once it can no longer end by then."),
        honoured("--tmp", "SIZE", "Book so much of each node's disk for TMPDIR."),
        honoured("--use-min-nodes", "", "Of a range of nodes, the fewest."),
        *_each(honoured, _AS_CALLER, "--uid USER", "--gid GROUP"),
        honoured("-v --verbose", "", "List the options, and tell where it runs."),
        *common_options("-h --usage --help"),
    ]


def _of_hardware() -> list[Option]:
    return [
        honoured(
            "-m --distribution",
            "METHOD",
            "block, cyclic, plane=N or arbitrary; :cyclic for sockets.",
        ),
        honoured("--hint", "HINT", "nomultithread: whole cores, and one thread of each."),
        honoured("--threads-per-core", "N", "Use so many threads of a core."),
        honoured("--ntasks-per-core", "N", "1 gives each task whole cores."),
        honoured("--ntasks-per-socket", "N", "At most so many tasks on a socket."),
        honoured("--gpus-per-socket", "N", "GPUs for each of --sockets-per-node."),
        honoured("--gpu-bind", "TYPE", "none, closest, single:N, per_task:N, map_gpu or mask_gpu."),
        honoured("--tres-bind", "TYPE", "gres/gpu:TYPE is as --gpu-bind."),
        honoured("--gres-flags", "FLAGS", "A job's CPUs lie by its GPUs wherever those are free."),
        honoured(
            "--mem-bind", "TYPE", "none, local, rank, map_mem or mask_mem, perhaps with prefer."
        ),
        *_each(honoured, _SO_MANY, "-B --extra-node-info S:C:T", "--cores-per-socket N"),
        honoured("--sockets-per-node", "N", _SO_MANY),
    ]


def _without_effect() -> list[Option]:
    return [
        *_each(warned, _NO_NETWORK, "--switches N", "--segment N", "--spread-segments"),
        *_each(warned, _NO_NETWORK, "--consolidate-segments", "--network TYPE"),
        *_each(warned, _ABSENT, "--acctg-freq LIST", "--profile LIST", "--power FLAGS"),
        *_each(warned, _ABSENT, "--context TEXT", "--stepmgr"),
        warned("--cluster-constraint", "LIST", "There is one cluster."),
        warned("--delay-boot", "MINUTES", "Nodes are not rebooted for a job."),
        warned("--mem-update", "SPEC", "A job keeps its memory until it ends."),
        *_each(warned, "Clock rates are left alone.", "--cpu-freq RATE", "--gpu-freq RATE"),
        *_each(refused, "Use --exclusive.", "-S --core-spec N", "--thread-spec N"),
        refused("--mcs-label", "LABEL", "Use --exclusive."),
        *_each(refused, _NO_BUFFERS, "--bb SPEC", "--bbf FILE"),
        *_each(refused, _NO_CONTAINERS, "--container BUNDLE", "--container-id ID"),
        refused("--container-type", "TYPE", _NO_CONTAINERS),
        refused("--resources", "LIST", "Use --licenses or --gres."),
        refused("--resv-ports", "[N]", "MASTER_PORT is set for a step of several tasks."),
        refused("--reboot", "", "Nodes are not rebooted for a job."),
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
        honoured("--container-image", "IMAGE", "Run in a container, as with Pyxis."),
        honoured("--container-mounts", "SRC:DST[:ro],...", "Further directories for it."),
        honoured("-e --error", "PATTERN", "The file for errors."),
        honoured("--export", "LIST", "ALL, NONE, or variables as in ALL,A=1,B."),
        honoured("-i --input", "PATTERN", "The file for input."),
        honoured("--open-mode", "append|truncate", "How output files are opened."),
        honoured("-o --output", "PATTERN", "The file for output."),
        honoured("--test-only", "", "Tell when it would start, and submit nothing."),
        honoured("--propagate", "[LIMITS]", "Pass only these ulimits on, or NONE."),
    ]


def _of_allocations() -> list[Option]:
    return [
        honoured("--wait-all-nodes", "0|1", "A job starts when all its nodes are ready."),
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
        honoured("--get-user-env", "[MODE]", "Add the variables of a login to bash on its node."),
        honoured("--ignore-pbs", "", "Pass over #PBS and #BSUB lines."),
        honoured("--kill-on-invalid-dep", "yes|no", "Cancel it if a dependency cannot be met."),
        honoured("--no-requeue", "", "Never run it again by itself."),
        honoured("--parsable", "", "Print the id alone."),
        honoured(
            "--requeue", "[expedite]", "Run it again after a lost node or preemption; the default."
        ),
        honoured("-W --wait", "", "Return when it has ended, with its exit code."),
        honoured("--wrap", "COMMAND", "In place of a script."),
        refused("--external", "", "Every job runs on nodes of this cluster."),
        refused("--batch", "FEATURES", "The script runs on the first node; use --constraint."),
        *_of_programs(),
        *_of_allocations(),
        *_of_any_job(),
    ]


def for_salloc() -> list[Option]:
    return [
        honoured("-K --kill-command", "[SIGNAL]", "For the command, if the job ends first."),
        honoured("--no-shell", "", "Return at once, and hold the nodes until `scancel`."),
        honoured("--bell", "", "Ring when it starts; by default only after ten seconds' wait."),
        honoured("--no-bell", "", "Never ring."),
        warned("--get-user-env", "[MODE]", "The command runs here, with your variables."),
        *_of_attached(),
        *_of_allocations(),
        *_of_any_job(),
    ]


def for_srun() -> list[Option]:
    return [
        honoured("--exact", "", "A step takes only the CPUs of its tasks."),
        honoured("--whole", "", "A step takes all the CPUs of its nodes, as is usual."),
        honoured("--jobid", "ID", "Start a step in this job."),
        honoured("--pack-group --het-group", "LIST", "Run on these components of the job."),
        honoured("-K --kill-on-bad-exit", "[0|1]", "One failed task ends the others."),
        honoured("-W --wait", "SECONDS", "Kill the other tasks so long after the first has ended."),
        honoured("-l --label", "", "Begin each line of output with its task's rank."),
        honoured("--mpi", "TYPE", "pmix serves PMIx, as for Open MPI; PMI-1 is served otherwise."),
        honoured("--multi-prog", "", "The command is a file of ranks and their commands."),
        honoured("--overlap", "[force]", "Share CPUs with other steps."),
        honoured(
            "--external-launcher", "", "As --overlap and --overcommit, for a launcher's daemons."
        ),
        honoured("-E --preserve-env", "", "Leave SLURM_NTASKS and SLURM_NNODES as they are."),
        honoured("--pty", "[FILE]", "Give task 0 a terminal."),
        honoured("-r --relative", "N", "Begin at this node of the job, counted from 0."),
        honoured("-u --unbuffered", "", "Tasks write to a terminal, and lines are not kept whole."),
        honoured(
            "--cpu_bind --cpu-bind",
            "TYPE",
            "none, threads, cores, sockets, ldoms, rank, map_cpu or mask_cpu.",
        ),
        honoured("--accel-bind", "TYPE", "g is as --gpu-bind=closest."),
        honoured("-X --disable-status", "", "Pass Ctrl-C on at once."),
        honoured("--quit-on-interrupt", "", "The first Ctrl-C ends the step."),
        honoured("--ignore-signals", "LIST", "Neither obey these nor pass them on."),
        honoured("--bcast", "[PATH]", "Copy the program to the nodes first."),
        *_each(
            honoured,
            "Run it here, before or after the step.",
            "--prolog PROGRAM",
            "--epilog PROGRAM",
        ),
        honoured(
            "--task-prolog", "PROGRAM", "Before each task; it may print export, unset or print."
        ),
        honoured("--task-epilog", "PROGRAM", "After each task."),
        *_each(warned, _RELAYED, "--msg-timeout SECONDS", "-T --threads N", "--treewidth N"),
        warned("--slurmd-debug", "LEVEL", "Each node has a log of its own."),
        *_each(
            warned,
            "Only the program is copied, as it is.",
            "--compress [TYPE]",
            "--bcast-exclude PATHS",
        ),
        refused("--send-libs", "[yes|no]", "Only the program is copied; use sbcast for others."),
        refused("--wait-for-children", "", "End the command with the shell's `wait`."),
        refused("--async", "", "Put srun in the background with &."),
        refused("-Z --no-allocate", "", "Nothing runs outside a job."),
        *_of_attached(),
        *_of_programs(),
        *_of_any_job(),
    ]


def variables(prefix: str, keys: str) -> dict[str, str]:
    """`keys` is like `job-name time=TIMELIMIT`: a variable is named after its option by default."""
    pairs = (each.partition("=") for each in keys.split())
    return {prefix + (name or key.upper().replace("-", "_")): f"--{key}" for key, _, name in pairs}


OF_ANY_JOB = (
    "hint threads-per-core verbose=DEBUG gres-flags mem-bind tres-bind tres-per-task use-min-nodes "
    "account clusters constraint container cpus-per-gpu exclusive gpu-bind gpu-freq gpus "
    "gpus-per-node gpus-per-socket gpus-per-task gres mem=MEM_PER_NODE mem-per-cpu mem-per-gpu "
    "no-kill overcommit partition qos reservation signal spread-job time=TIMELIMIT wckey core-spec "
    "thread-spec oom-kill-step"
)
