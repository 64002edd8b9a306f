"""The answers to `headway.protocol.accounting`, as clients read them."""

from typing import Any, NotRequired, TypedDict


class BudgetView(TypedDict):
    measure: str  # cpu_hours, gpu_hours or units
    amount: float
    spent: float
    kept: float  # for running jobs, until they end
    left: float


class ProjectView(TypedDict):
    name: str
    parent: str | None
    description: str
    members: list[str]
    coordinators: list[str]
    default: bool  # for the user who was asked about
    classes: list[str]  # that they may use in it, the default first
    period: str
    period_start: float | None
    period_end: float | None
    spent: dict[str, float]  # in this period, by measure
    budgets: list[BudgetView]
    settings: dict[str, Any]  # as in headway.toml


class Projects(TypedDict):
    projects: list[ProjectView]


class ClassView(TypedDict):
    name: str
    priority: int
    charge: float
    preempts: list[str]
    settings: dict[str, Any]


class Classes(TypedDict):
    classes: list[ClassView]


class Figures(TypedDict):
    """An efficiency is what ended attempts used of what they booked, and null if unknown."""

    jobs: int  # that first started then
    cpu_hours: float
    gpu_hours: float
    memory_gb_hours: float
    charged_cpu_hours: float
    charged_gpu_hours: float
    charged_units: float
    mean_wait: float | None
    longest_wait: float | None
    cpu_efficiency: float | None
    memory_efficiency: float | None
    gpu_efficiency: float | None


class ReportRow(Figures):
    period: NotRequired[str]
    user: NotRequired[str]
    project: NotRequired[str]
    queue: NotRequired[str]
    service_class: NotRequired[str]


class WastefulJob(Figures):
    label: str
    name: str
    user: str
    project: str
    wasted_hours: float


class Report(TypedDict):
    since: float
    until: float
    keys: list[str]  # that tell the rows apart
    rows: list[ReportRow]
    total: Figures
    wasteful: list[WastefulJob]


class AuditEntry(TypedDict):
    id: int
    at: float
    user: str
    action: str
    subject: str
    detail: str


class AuditPage(TypedDict):
    entries: list[AuditEntry]
    next: int | None
