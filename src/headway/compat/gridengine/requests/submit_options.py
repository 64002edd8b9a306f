"""The options that qsub and qrsh have in common."""

from headway.compat.options import harmless, honoured, refused, warned

COMMON = [
    honoured("-@", "FILE", "Read further options from a file."),
    honoured("-a", "DATE", "Start no earlier than `[[CC]YY]MMDDhhmm[.SS]`."),
    honoured("-A", "ACCOUNT", "A label for qstat -j and qacct."),
    honoured("-ac", "NAME=VALUE,...", "Add to the context that qstat -j shows."),
    honoured("-dc", "NAME,...", "Remove from the context."),
    honoured("-sc", "NAME=VALUE,...", "Replace the context."),
    honoured("-ar", "ID", "Run in a reservation made with `headway reserve`."),
    honoured("-b", "y|n", "The command is a command line (y), or a script to be copied (n)."),
    honoured("-C", "PREFIX", "What directives begin with, in place of `#$`. Empty: read none."),
    honoured("-clear", "", "Forget the options before this one, wherever they stood."),
    honoured("-cwd", "", "Run in the current directory, and not at home."),
    honoured("-wd", "DIRECTORY", "Run in this directory."),
    honoured("-display", "DISPLAY", "Set DISPLAY in the job."),
    honoured("-h", "", "Hold the job until qrls."),
    honoured("-hard", "", "The -l and -q after this must be met. This is the default."),
    honoured("-soft", "", "The -l and -q after this only say which hosts are preferred."),
    honoured("-hold_jid", "JOB,...", "Wait for the end of these jobs: ids, names or patterns."),
    honoured("-l", "NAME=VALUE,...", "Ask for resources; qconf -sc lists them."),
    honoured("-m", "b|e|a|s|n", "Mail at its beginning, its end or its abortion; s has no effect."),
    honoured("-M", "ADDRESS,...", "To whom; by default to you."),
    honoured("-masterq", "QUEUE,...", "The queue, or queue@host, of a parallel job's script."),
    honoured("-N", "NAME", "The job's name."),
    honoured("-notify", "", "Send SIGUSR2 60 seconds before SIGKILL."),
    honoured("-now", "y|n", "Start at once or not at all."),
    honoured("-p", "PRIORITY", "From -1023 to 1024; higher goes first."),
    honoured("-P", "PROJECT", "The queue in Headway's tree of shares."),
    honoured("-pe", "NAME SLOTS", "A parallel environment, and `n`, `n-m`, `n-` or `-m` slots."),
    honoured(
        "-q", "QUEUE,...", "A partition, `partition@host` or `partition@@group`; or patterns."
    ),
    honoured("-S", "SHELL", "The interpreter, whatever a script's `#!` line says."),
    honoured("-v", "NAME=VALUE,...", "Set variables; a name alone passes the present value on."),
    honoured("-V", "", "Pass the whole environment on."),
    honoured("-verify", "", "Describe the job as qstat -j would, and submit nothing."),
    honoured("-w", "e|w|n|p|v", "With v or p, only say whether the job could run, or run now."),
    harmless("-binding", "STRATEGY", "Jobs are pinned to their own CPUs in any case."),
    harmless("-c", "WHEN", "It matters only with -ckpt."),
    harmless("-R", "y|n", "A waiting job gets a booking without asking."),
    warned("-dl", "DATE", "There is no deadline policy; see -p."),
    warned("-js", "SHARE", "Jobs have no shares of their own; see -p."),
    refused("-ckpt", "NAME", "There are no checkpointing environments; see -notify and s_rt."),
    refused("-jsv", "URL", "Submission verifiers are not run."),
    refused("-ot", "TICKETS", "There are no tickets; see -p."),
]

# Without meaning for qrsh, but a script or a request file may hold them.
BATCH = [
    honoured("-e", "PATH", "The file, or directory, for standard error."),
    honoured("-o", "PATH", "The file, or directory, for standard output."),
    honoured("-i", "PATH", "The file for standard input."),
    honoured("-j", "y|n", "Send standard error to standard output."),
    honoured("-r", "y|n", "Run it again after a lost node or preemption. The default is n."),
    honoured("-shell", "y|n", "With `-b y`: whether a shell reads the command line."),
    honoured("-sync", "y|n", "Wait for the job, and exit with its code."),
    honoured("-terse", "", "Print only the id."),
]
