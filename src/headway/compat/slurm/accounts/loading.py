"""sacctmgr's load: a file that `sacctmgr dump` wrote. All of it is taken in, or none."""

from __future__ import annotations

import re
from functools import partial

from headway.compat.slurm.accounts import changing, specifications
from headway.compat.slurm.accounts.specifications import NoCounterpart
from headway.compat.slurm.command import Failure

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from headway.compat.slurm.accounts.draft import Draft
    from headway.compat.slurm.accounts.specifications import Spec

    Line = tuple[int, str, str, list[Spec]]  # its number, its kind, the name, and the rest

_MOST_BYTES = 16 << 20
_LONGEST_LINE = 64 << 10
_HEAD = re.compile(r"(cluster|parent|account|project|user|qos)\s*-\s*(.*)", re.IGNORECASE)
# Colons part the fields, except in quotes and in a time.
_FIELD = re.compile(r"""(?:'[^']*'|"[^"]*"|(?<=[0-9]):(?=[0-9])|[^:'"#])+|[#'"]""")
_PER_USER = ("qos", "default", "max")  # how those settings of the cluster begin that are inherited


def _lines(path: str) -> Iterator[Line]:
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(_MOST_BYTES + 1)
    except UnicodeError:
        raise Failure(f"{path} is not UTF-8. Save it as that.") from None
    except OSError as error:
        raise Failure(f"Unable to read {path}: {error.strerror}.") from None
    if len(text) > _MOST_BYTES:
        raise Failure(f"{path} is larger than the limit of 16M.")
    for number, line in enumerate(text.split("\n"), 1):
        if not (line := line.strip()) or line.startswith("#"):
            continue
        if len(line) > _LONGEST_LINE or not (head := _HEAD.fullmatch(line)):
            hint = "Each begins with Cluster, QOS, Parent, Account or User, and a dash."
            raise Failure(f"{path}, line {number}: {line[:40]!r} is no line of a dump. {hint}")
        fields = [each for each in _FIELD.findall(head[2]) if each.strip()]
        fields = fields[: fields.index("#")] if "#" in fields else fields
        specs = [specifications.parse(each) for each in fields[1:]]
        name = specifications.unquoted(fields[0]) if fields else ""
        if not all(specs) or not re.fullmatch(r"[\w.@+$-]+", name):
            problem = "is not of the form 'NAME':KEY=VALUE:KEY='VALUE'"
            raise Failure(f"{path}, line {number}: {head[2][:60]!r} {problem}.")
        yield number, head[1].lower().replace("project", "account"), name, [s for s in specs if s]


def load(draft: Draft, words: list[str]) -> None:
    is_clean = "clean" in map(str.lower, words)
    specs = (specifications.parse(w) or ("file", "=", w) for w in words if w.lower() != "clean")
    paths = [text for key, _, text in specs if "file".startswith(key)]
    if len(paths) != 1:
        raise Failure("Name one file to load, as in file=cluster.cfg.")
    lines = list(_lines(paths[0]))
    if not lines:
        raise Failure(f"{paths[0]} has no accounts, users or QOS.")
    _Loader(draft, paths[0], lines).run(is_clean)


class _Loader:
    def __init__(self, draft: Draft, path: str, lines: list[Line]) -> None:
        self._draft, self._path, self._lines = draft, path, lines
        self._parent = ""
        self._inherited: list[Spec] = []  # from the cluster, by the accounts at the top
        self._members: dict[str, set[str]] = {}  # of each account in the file
        self._later: list[tuple[int, Callable[[], None]]] = []  # once every account is there
        self._lacking: dict[str, list[int]] = {}
        self._number = 0

    def run(self, is_clean: bool) -> None:
        self._make_classes()
        try:
            for number, kind, name, specs in self._lines:
                self._number = number
                self._take(kind, name, specs)
            for number, work in self._later:
                self._number = number
                work()
        except Failure as error:
            raise Failure(f"{self._path}, line {self._number}: {error}") from None
        for what, numbers in self._lacking.items():
            more = f" and {len(numbers) - 1:,} more" if numbers[1:] else ""
            self._draft.remarks[f"Left out, at line {numbers[0]}{more}: {what}"] = None
        for account, project in list(self._draft.projects.items()) if is_clean else ():
            if account not in self._members:
                changing.delete(self._draft, "projects", account)
            elif account in self._draft.projects:
                for user in set(project.get("members", ())) - self._members[account]:
                    changing.dismiss(self._draft, account, user)

    def _make_classes(self) -> None:
        """Older releases of Slurm leave the QOS themselves out of a dump."""
        draft = self._draft
        for _, kind, name, _ in self._lines:
            if kind == "qos" and not draft.named("classes", name):
                changing.create(draft, "classes", name)
        specs = (spec for *_, some in self._lines for spec in some)
        lists = (text for key, _, text in specs if key in ("qos", "qoslevel", "defaultqos"))
        names = (each.lstrip("+-") for text in lists for each in specifications.listed(text))
        for name in dict.fromkeys(names):
            if not draft.named("classes", name):
                changing.create(draft, "classes", name)
                remark = f"The file only names QOS {name}, so it has no priority and no limits yet."
                draft.remarks[remark] = None

    def _leave_out(self, what: str) -> None:
        self._lacking.setdefault(what, []).append(self._number)

    def _each(self, specs: list[Spec], apply: Callable[[Spec], None]) -> None:
        for spec in specs:
            try:
                apply(spec)
            except NoCounterpart as error:
                self._leave_out(str(error))

    def _take(self, kind: str, name: str, specs: list[Spec]) -> None:
        draft = self._draft
        if kind == "qos":
            self._each(specs, partial(specifications.apply, draft, ("classes", draft.qos(name))))
        elif kind == "cluster" or (kind, name.lower()) == ("account", "root"):
            self._inherited += [each for each in specs if each[0].startswith(_PER_USER)]
            for key in (key for key, _, _ in specs if key.startswith("grp")):
                self._leave_out(f"{key} of the whole cluster.")
        elif kind == "parent":
            self._parent = "" if name.lower() == "root" else draft.account(name)
        elif kind == "account":
            account = draft.named("projects", name) or changing.create(draft, "projects", name)
            self._members.setdefault(account, set())
            draft.put(("projects", account, "parent"), self._parent)
            specs = specs if self._parent else [*self._inherited, *specs]
            self._each(specs, partial(specifications.apply, draft, ("projects", account)))
        elif name != "root":
            self._take_user(name, specs)

    def _take_user(self, user: str, specs: list[Spec]) -> None:
        draft, accounts = self._draft, [self._parent] * bool(self._parent)
        if accounts:
            draft.enter(("projects", self._parent, "members"), user)
            self._members.setdefault(self._parent, set()).add(user)
        else:
            self._leave_out("associations with the account root itself.")
        if any(key.startswith("partition") for key, _, _ in specs):
            self._leave_out("the partition of an association, and its limits there.")
            accounts = []
        for spec in specs:
            key, _, text = spec
            if key.startswith("coordinator"):
                self._later.append((self._number, partial(self._appoint, user, text)))
            elif key.startswith("defaultacc"):
                self._later.append((self._number, partial(self._choose_default, user, text)))
            else:
                self._each([spec], partial(changing.set_for_user, draft, user, accounts))

    def _appoint(self, user: str, text: str) -> None:
        for name in specifications.listed(text):
            if name.lower() == "root":
                self._leave_out("coordinators of the account root.")
            else:
                self._draft.enter(("projects", self._draft.account(name), "coordinators"), user)

    def _choose_default(self, user: str, name: str) -> None:
        account = self._draft.named("projects", name)
        if account and user in self._members.get(account, ()):
            self._draft.put(("users", user, "project"), account)
