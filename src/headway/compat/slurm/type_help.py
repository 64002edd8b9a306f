"""What `--cpu-bind=help` and its like print."""

HELP = {
    "cpu-bind": """CPU bind options:
    --cpu-bind=[quiet,|verbose,]TYPE
        none            tasks share the job's CPUs
        rank, threads   each task gets threads of its own
        cores, sockets  and with them the job's others of that core or socket
        ldoms           or of that NUMA domain
        map_cpu:LIST    a CPU for each task, as in 0,2*3
        mask_cpu:LIST   a mask for each task, as in 0x3,0xc""",
    "mem-bind": """Memory bind options:
    --mem-bind=[quiet,|verbose,][prefer,]TYPE
        none            any memory
        local, rank     that of the NUMA domains of the task's CPUs
        map_mem:LIST    a domain for each task
        mask_mem:LIST   a mask of domains for each task""",
    "hint": """Application hint options:
    --hint=TYPE
        nomultithread, memory_bound     whole cores, and one thread of each
        multithread, compute_bound      every thread""",
}
