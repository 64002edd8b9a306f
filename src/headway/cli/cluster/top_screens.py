"""The screens of `headway top`. Users' text is only ever shown as `Text`, never as markup."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any

from rich.table import Table
from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding
from textual.containers import VerticalScroll
from textual.coordinate import Coordinate
from textual.screen import ModalScreen
from textual.widgets import DataTable, Footer, Static, TabbedContent, TabPane

from headway.cli.cluster.nodes import node_row
from headway.cli.cluster.queues import as_tree
from headway.cli.jobs.jobs import job_row
from headway.cli.jobs.show import job_fields
from headway.cli.output import amounts_text
from headway.client import logs
from headway.client.handles import clock_text, explanation
from headway.client.wire import Asker, Connection
from headway.model.errors import HeadwayError
from headway.model.text import counted, printable
from headway.model.units import format_size
from headway.protocol import frames

if TYPE_CHECKING:
    from headway.protocol.typed.drafts import Selector
    from headway.protocol.typed.views import Summary

Rows = dict[str, Sequence[object]]  # by the name of what each is about

_SECONDS = 2.0
_ROWS = 200
_BAR = 20
_LOG_BYTES, _LOG_LINES = 8192, 15
_HEADS = {
    "jobs": ("ID", "NAME", "USER", "STATE", "TIME", "CPUS", "NODES", "NOTE"),
    "nodes": ("NAME", "STATE", "", "CPUS", "MEMORY", "GPUS", "JOBS", "NOTE"),
    "queues": ("QUEUE", "WEIGHT", "RUNNING", "PENDING", "USAGE", "FAIR SHARE", "DEMAND"),
}
_STYLES = {
    "running": "green",
    "up": "green",
    "pending": "yellow",
    "suspended": "yellow",
    "unreachable": "red",
}


class _Apart(Asker):
    """Each request has a connection of its own, as threads ask at the same time."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def exchange(self, request: dict[str, Any]) -> tuple[Any, bytes]:
        with closing(self._connection.another(patience=1)) as own:
            return own.exchange(request)


def _bar(part: float, whole: float, width: int = _BAR) -> Text:
    filled = min(width, round(width * part / whole)) if whole else 0
    return Text.assemble(("━" * filled, "cyan"), ("─" * (width - filled), "dim"))


def _glance(summary: Summary) -> Text:
    jobs, booked, capacity = summary["jobs"], summary["booked"], summary["capacity"]
    nodes = ", ".join(f"{count:,} {state}" for state, count in summary["nodes"].items() if count)
    text = Text.assemble((f"{jobs['running']:,} running, {jobs['pending']:,} pending", "bold"))
    text.append(f"   Nodes: {nodes or 'none'}")
    for key, name in (("cpus", "CPUs"), ("gpus", "GPUs"), ("memory", "Memory")):
        if capacity[key]:
            spell = format_size if key == "memory" else "{:,g}".format
            figures = f" {spell(booked[key])} of {spell(capacity[key])}"
            text += Text.assemble(f"\n{name:7}", _bar(booked[key], capacity[key]), figures)
    return text


def _list(connection: Connection, tab: str, select: Selector) -> tuple[Rows, str]:
    """The rows of a tab, and a remark on them."""
    if tab == "jobs":
        page = _Apart(connection).ask("jobs", select=select, limit=_ROWS)
        views = sorted(page["jobs"], key=lambda view: view["state"] != "running")
        remark = (
            f"Only the oldest {_ROWS}; `headway top --help` has filters." if page["next"] else ""
        )
        rows: Rows = {view["label"]: job_row(view) for view in views}
        return rows, remark if rows else "No jobs are waiting or running."
    if tab == "nodes":
        nodes, rows = _Apart(connection).ask("occupancy", limit=_ROWS), {}
        for view in nodes["nodes"]:
            name, state, *amounts, _, _, note = node_row(view)
            bar = _bar(view["cpus"] - view["free_cpus"], view["cpus"], _BAR // 2)
            rows[view["name"]] = (name, state, bar, *amounts, note)
        total = nodes["total"]
        return rows, f"{_ROWS} of {counted(total, 'node')}." if total > _ROWS else ""
    rows = {
        view["name"]: (
            *(name, f"{view['weight']:g}", view["running"], view["pending"]),
            *(amounts_text(view[key]) for key in ("usage", "fair_share", "demand")),
        )
        for name, view in as_tree(_Apart(connection).ask("queues")["queues"])
    }
    return rows, "" if rows else "No queues yet; each user gets one with their first job."


def _about_job(connection: Connection, label: str) -> Iterable[tuple[str, object]]:
    view = _Apart(connection).ask("show", job=label, raw=True)
    yield from job_fields(view)
    if view["reason"]:
        why = explanation(_Apart(connection).ask("why", job=label, latest=True))
        yield from (("Waits", each["message"]) for each in why["causes"])
        yield "Expected", why["expected_start"] and clock_text(why["expected_start"])
        yield "At the latest", why["latest_start"] and clock_text(why["latest_start"])
    for log in view["logs"][:1]:
        try:
            with closing(connection.another(patience=1)) as own:
                lines = logs.tail(own, view["id"], log, _LOG_BYTES).splitlines()[-_LOG_LINES:]
        except HeadwayError as error:
            lines = [str(error)]
        yield from (("" if n else "Log", line.expandtabs()) for n, line in enumerate(lines))


def _about_node(connection: Connection, name: str) -> Iterable[tuple[str, object]]:
    (view,) = _Apart(connection).ask("occupancy", names=[name])["nodes"]
    yield from (("Node", name), ("State", view["state"]), ("Note", node_row(view)[-1]))
    for each in view["holders"]:
        yield f"Job {each['label']}", f"{each['name']}, {counted(each['cpus'], 'CPU')}"
    yield from sorted(view["attributes"].items())


class _Details(ModalScreen[None]):
    BINDINGS = [Binding("escape,enter,q", "dismiss", "Back", key_display="esc")]

    def __init__(self, connection: Connection, tab: str, name: str) -> None:
        super().__init__()
        self._fields = lambda: list(
            (_about_job if tab == "jobs" else _about_node)(connection, name)
        )

    def compose(self) -> ComposeResult:
        yield VerticalScroll(Static(id="details"))
        yield Footer()

    def on_mount(self) -> None:
        self.run_worker(self._follow())

    async def _follow(self) -> None:
        while True:
            table = Table.grid(padding=(0, 2))
            table.add_column(style="bold", no_wrap=True)
            table.add_column(overflow="fold")
            try:
                fields = await asyncio.to_thread(self._fields)
            except HeadwayError as error:
                fields = [("", error)]
            for name, value in fields:
                if value not in (None, ""):
                    table.add_row(Text(printable(name)), Text(printable(str(value))))
            self.query_one("#details", Static).update(table)
            await asyncio.sleep(_SECONDS)


class _Question(ModalScreen[bool]):
    BINDINGS = [("y", "dismiss(True)", "Yes"), ("n,escape,q", "dismiss(False)", "No")]

    def __init__(self, question: str) -> None:
        super().__init__()
        self._question = question

    def compose(self) -> ComposeResult:
        yield Static(Text(f"{self._question} (y/n)"), id="question")


class Top(App[None]):
    """The live view: three tabs, which are refreshed from the controller."""

    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = "#jobs DataTable, VerticalScroll"
    CSS = """
    #glance { padding: 0 1 1 1; }
    #remark { padding: 0 1; color: $warning; }
    TabbedContent, TabPane, DataTable { height: 1fr; }
    _Details VerticalScroll { padding: 1 2; background: $surface; }
    _Question { align: center middle; }
    #question { width: auto; padding: 1 3; border: round $error; background: $surface; }
    """
    BINDINGS = [
        Binding("1", "tab('jobs')", show=False),
        Binding("2", "tab('nodes')", show=False),
        Binding("3", "tab('queues')", show=False),
        ("c", "act('cancel')", "Cancel"),
        ("h", "act('hold')", "Hold"),
        ("r", "act('release')", "Release"),
        ("m", "mine", "Mine/all"),
        Binding("q,ctrl+c", "quit", "Quit"),
    ]

    def __init__(self, connection: Connection, select: Selector) -> None:
        super().__init__()
        self._connection, self._select = connection, select
        self._tabs = TabbedContent()
        self._tables = {tab: DataTable[Text](cursor_type="row") for tab in _HEADS}
        self._glance, self._remark = Static(id="glance"), Static(id="remark")
        self._wanted = asyncio.Event()

    def compose(self) -> ComposeResult:
        yield self._glance
        with self._tabs:
            for number, (tab, table) in enumerate(self._tables.items(), 1):
                yield TabPane(f"{number} {tab.capitalize()}", table, id=tab)
        yield self._remark
        yield Footer()

    def on_mount(self) -> None:
        for tab, table in self._tables.items():
            table.add_columns(*_HEADS[tab])
        self.run_worker(self._follow())

    async def _follow(self) -> None:
        self.set_interval(_SECONDS, self._wanted.set)
        while True:
            self._wanted.clear()
            tab = self._tabs.active or "jobs"
            try:
                summary = await asyncio.to_thread(lambda: _Apart(self._connection).ask("summary"))
                rows, remark = await asyncio.to_thread(_list, self._connection, tab, self._select)
            except HeadwayError as error:
                self._remark.update(Text(printable(f"{error} This view is stale.")))
            else:
                self._glance.update(_glance(summary))
                self._remark.update(Text("Only yours. " * self._select.get("mine", 0) + remark))
                self._fill(tab, rows)
            await self._wanted.wait()

    def _fill(self, tab: str, rows: Rows) -> None:
        """The cursor stays with its job or node, so that a key acts on what the user chose."""
        table, chosen = self._tables[tab], self._chosen(tab)
        place, (left, top) = table.cursor_row, table.scroll_offset
        table.clear()
        for key, row in rows.items():
            table.add_row(*map(_cell, _HEADS[tab], row), key=key)
        table.move_cursor(row=list(rows).index(chosen) if chosen in rows else place, scroll=False)
        table.scroll_to(left, top, animate=False, force=True, immediate=True)

    def _chosen(self, tab: str) -> str | None:
        table = self._tables[tab]
        if not table.row_count:
            return None
        return table.coordinate_to_cell_key(Coordinate(table.cursor_row, 0)).row_key.value

    def action_tab(self, tab: str) -> None:
        self._tabs.active = tab
        self._tables[tab].focus()

    def on_tabbed_content_tab_activated(self) -> None:
        self._wanted.set()
        self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action not in ("act", "mine") or self._tabs.active == "jobs"

    def action_mine(self) -> None:
        self._select = self._select | {"mine": not self._select.get("mine")}
        self._wanted.set()

    def on_data_table_row_selected(self, event: DataTable.RowSelected) -> None:
        if self._tabs.active != "queues" and event.row_key.value:
            self.push_screen(_Details(self._connection, self._tabs.active, event.row_key.value))

    def action_act(self, op: str) -> None:
        if label := self._chosen("jobs"):
            self.run_worker(self._act(op, label))

    async def _act(self, op: str, label: str) -> None:
        if op == "cancel" and not await self.push_screen_wait(_Question(f"Cancel job {label}?")):
            return
        try:
            result = await asyncio.to_thread(
                lambda: _Apart(self._connection).ask(op, select={"ids": [label]})
            )
            if result["errors"]:
                raise frames.error_from(result["errors"][0])
        except HeadwayError as error:
            self.notify(printable(str(error)), severity="error", markup=False)
        self._wanted.set()


def _cell(head: str, value: object) -> Text:
    if isinstance(value, Text):
        return value
    text = Text(printable(str(value)), _STYLES.get(str(value), "") if head == "STATE" else "")
    text.truncate(
        80 if head in ("NOTE", "USAGE", "FAIR SHARE", "DEMAND") else 32, overflow="ellipsis"
    )
    return text
