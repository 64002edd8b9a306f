"""`scontrol show config`: the keys that clients read, as far as they have a meaning here."""

from __future__ import annotations

import os
import time
from typing import Any

from headway.compat.slurm import CLUSTER, KILL_WAIT, MIN_JOB_AGE, RELEASE
from headway.compat.slurm.values import host_name, moment_text, user_name
from headway.model import limits

_NULL = "(null)"
_UNSET = (
    "AuthAltTypes BurstBufferType CliFilterPlugins DebugFlags DependencyParameters EpilogSlurmctld "
    "FederationParameters JobDefaults JobSubmitPlugins LaunchParameters MpiParams "
    "NodeFeaturesPlugins PlugStackConfig PriorityFlags PrologFlags PrologSlurmctld RequeueExit "
    "RequeueExitHold ResumeProgram SchedulerParameters SlurmctldParameters SlurmdParameters "
    "SrunEpilog SrunProlog SuspendProgram TaskEpilog TaskPluginParam TaskProlog TopologyParam "
    "X11Parameters"
)
_ABSENT = {
    "AcctGatherEnergyType": "acct_gather_energy/none",
    "AcctGatherProfileType": "acct_gather_profile/none",
    "AllowSpecResourcesUsage": "No",
    "CoreSpecPlugin": "core_spec/none",
    "JobCompType": "jobcomp/none",
    "JobContainerType": "job_container/none",
    "MCSPlugin": "mcs/none",
    "PropagatePrioProcess": 0,
    "TrackWCKey": "No",
    "UsePam": "No",
    "VSizeFactor": "0 percent",
}


def _of_site(settings: dict[str, Any]) -> dict[str, object]:
    owner = os.stat(os.environ["HEADWAY_HOME"]).st_uid
    totals = ((name, each["total"]) for name, each in settings["attributes"].items())
    return {
        "AccountingStorageTRES": "cpu,mem,node,billing,fs/disk,gres/gpu",
        "DefMemPerNode": "UNLIMITED",
        "HealthCheckProgram": settings["hooks"]["health_check"] or _NULL,
        "Licenses": ",".join(f"{name}:{total}" for name, total in totals if total) or _NULL,
        "MailDomain": settings["notify"]["domain"] or _NULL,
        "RebootProgram": settings["hooks"]["reboot"] or _NULL,
        "SlurmctldHost[0]": host_name(),
        **dict.fromkeys(("SlurmUser", "SlurmdUser"), f"{user_name(str(owner))}({owner})"),
    }


def lines(settings: dict[str, Any]) -> list[str]:
    backfills = settings["scheduler"]["backfill"] != "none"
    keys = {
        "AccountingStorageEnforce": "associations" if settings["queues"] else "none",
        "AccountingStorageType": "accounting_storage/slurmdbd",
        "AccountingStoreFlags": "job_comment,job_script",
        "ClusterName": CLUSTER,
        "CompleteWait": "0 sec",
        "DisableRootJobs": "No",
        "EnforcePartLimits": "ALL",
        "Epilog": settings["hooks"]["epilog"] or _NULL,
        "FirstJobId": 1,
        "GresTypes": "gpu",
        "InactiveLimit": "0 sec",
        "JobAcctGatherType": "jobacct_gather/linux",
        "JobFileAppend": 0,
        "JobRequeue": 1,
        "KillOnBadExit": 0,
        "KillWait": f"{KILL_WAIT} sec",
        "MailProg": settings["notify"]["sendmail"],
        "MaxArraySize": limits.ARRAY_TASKS + 1,
        "MaxJobCount": limits.ARRAY_TASKS,
        "MaxMemPerNode": "UNLIMITED",
        "MinJobAge": f"{MIN_JOB_AGE} sec",
        "MpiDefault": "none",
        "OverTimeLimit": "0 min",
        "PreemptMode": "REQUEUE" if settings["preemption"]["enabled"] else "OFF",
        "PreemptType": "preempt/qos" if settings["preemption"]["enabled"] else "preempt/none",
        "PrivateData": "jobs" if settings["cluster"]["private_jobs"] else "none",
        "Prolog": settings["hooks"]["prolog"] or _NULL,
        "PriorityType": "priority/multifactor",
        "PropagateResourceLimits": "ALL",
        "PropagateResourceLimitsExcept": ",".join(settings["cluster"]["node_limits"]).upper()
        or _NULL,
        "SchedulerType": "sched/backfill" if backfills else "sched/builtin",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CPU_MEMORY",
        "SLURM_VERSION": RELEASE,
        "StateSaveLocation": os.environ["HEADWAY_HOME"],
        "SwitchType": "switch/none",
        "TaskPlugin": "task/affinity",
        "TopologyPlugin": "topology/none",
        **dict.fromkeys(_UNSET.split(), _NULL),
        **_ABSENT,
        **_of_site(settings),
        "WaitTime": "0 sec",
    }
    found = [f"{key:23} = {value}" for key, value in sorted(keys.items())]
    return [f"Configuration data as of {moment_text(time.time())}", *found]
