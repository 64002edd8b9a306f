"""What Slurm tells its Prolog and Epilog, as templates for the variables of hooks."""

from headway.compat.slurm import CLUSTER

_TEMPLATES = {
    "ARRAY_JOB_ID": "{array_id}",
    "ARRAY_TASK_ID": "{index}",
    "CLUSTER_NAME": CLUSTER,
    "JOB_ACCOUNT": "{charged_to}",
    "JOB_COMMENT": "{comment}",
    "JOB_CPUS_PER_NODE": "{job_cpus_by_node}",
    "JOB_DERIVED_EC JOB_EXIT_CODE": "{status}",
    "JOB_END_TIME": "{ends_at}",
    "JOB_EXIT_CODE2": "{exit_code}:{signal}",
    "JOB_GID": "{gid}",
    "JOB_GPUS": "{gpus}",
    "JOB_ID JOBID": "{own_id}",
    "JOB_NAME": "{name}",
    "JOB_NODELIST NODELIST": "{job_node_list}",
    "JOB_NUM_NODES": "{job_node_count}",
    "JOB_PARTITION": "{partition}",
    "JOB_RESTART_COUNT": "{restarts}",
    "JOB_START_TIME": "{started_at}",
    "JOB_STDERR": "{error}",
    "JOB_STDIN": "{input}",
    "JOB_STDOUT": "{output}",
    "JOB_UID UID": "{uid}",
    "JOB_USER": "{user}",
    "JOB_WORK_DIR": "{directory}",
    "SCRIPT_CONTEXT": "{hook}_slurmd",
}
VARIABLES = {
    **{f"SLURM_{name}": text for names, text in _TEMPLATES.items() for name in names.split()},
    "SLURMD_NODENAME": "{node}",
    "CUDA_VISIBLE_DEVICES": "{gpus}",
}
