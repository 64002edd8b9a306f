"""sacctmgr's add, modify and delete."""

from __future__ import annotations

from headway.compat.slurm.accounts import specifications
from headway.compat.slurm.command import Failure

TYPE_CHECKING = False
if TYPE_CHECKING:
    from headway.compat.slurm.accounts.draft import Draft
    from headway.compat.slurm.accounts.specifications import Spec

_ENTITIES = ("accounts", "users", "qos", "coordinators", "clusters")


class Words:
    """What follows the entity: whom it is about, and what is to be set."""

    def __init__(self, verb: str, entity: str, words: list[str]) -> None:
        self.names: list[str] = []
        self.accounts: list[str] = []
        self.specs: list[Spec] = []
        is_setting = False
        for word in words:
            if word.lower() in ("set", "where"):
                is_setting = word.lower() == "set"
                continue
            if (spec := specifications.parse(word)) is None:
                self.names += specifications.listed(word)
            elif _is(spec[0], "clusters") or (spec[0] == "partition" and not spec[2]):
                continue
            elif not is_setting and any(_is(spec[0], each) for each in ("names", *_own(entity))):
                self.names += specifications.listed(spec[2])
            elif not is_setting and _is(spec[0], "accounts"):
                self.accounts += specifications.listed(spec[2])
            elif is_setting or verb == "add":
                self.specs.append(spec)
            else:
                hint = "Choose by name and account, and put `set` before what is to change."
                raise Failure(f"Unknown condition: {word[:60]}. {hint}")
        if not (self.names or (entity == "users" and self.accounts and verb != "add")):
            raise Failure(f"Need the name of the {entity.removesuffix('s')} to {verb}.")
        if verb == "modify" and not self.specs:
            raise Failure("You didn't give me anything to set.")


def _own(entity: str) -> tuple[str, ...]:
    return {"accounts": ("accounts",), "qos": ("qos",)}.get(entity, ("users",))


def _is(word: str, name: str) -> bool:
    return len(word) > 2 and name.startswith(word)


def change(draft: Draft, verb: str, word: str, words: list[str]) -> bool:
    """False if it names nothing that could be changed."""
    entity = next((each for each in _ENTITIES if word and each.startswith(word.lower())), None)
    if entity is None:
        raise Failure(f"No valid entity in {verb} command. Known: {', '.join(_ENTITIES)}.")
    if entity == "clusters":
        if verb != "add":
            raise Failure("The cluster's own limits are set in headway.toml, under [sharing].")
        draft.remarks["There is one cluster, which answers to any name here."] = None
        return True
    asked = Words(verb, entity, words)
    if entity == "coordinators":
        if verb == "modify" or not (asked.accounts or verb == "delete"):
            raise Failure("Add or delete a coordinator with account=NAME names=USER.")
        for account in list(
            map(draft.account, asked.accounts) if asked.accounts else draft.projects
        ):
            for user in asked.names:
                draft.enter(("projects", account, "coordinators"), user, verb == "add")
        return bool(draft.edits)
    if entity == "users":
        return _change_users(draft, verb, asked)
    section, has_acted = "projects" if entity == "accounts" else "classes", False
    for name in asked.names:
        if name.lower() == "root" and section == "projects":
            raise Failure("The account root cannot be changed. Change the accounts beneath it.")
        known = draft.named(section, name)
        if (known is None) != (verb == "add"):
            continue
        has_acted = True
        if known and verb == "delete":
            delete(draft, section, known)
            continue
        path = section, known or create(draft, section, name)
        for spec in asked.specs:
            specifications.apply(draft, path, spec)
    return has_acted


def create(draft: Draft, section: str, name: str) -> str:
    """As in Slurm, nobody may use a new QOS until it is given to them."""
    draft.create(section, name := name.lower())
    if section == "classes":
        draft.put((section, name, "users"), [])
    return name


def delete(draft: Draft, section: str, name: str) -> None:
    if section == "projects":
        for child in [n for n, each in draft.projects.items() if each.get("parent") == name]:
            delete(draft, section, child)
    elif name == "normal":
        raise Failure("The QOS normal cannot be deleted.")
    else:
        paths: list[tuple[str, ...]] = [("classes", each) for each in draft.classes]
        for account, project in draft.projects.items():
            own = [("users", user) for user in project.get("users", ())]
            paths += [("projects", account, *each) for each in ((), *own)]
        for path in paths:
            key = "preempts" if path[0] == "classes" else "classes"
            if name in (names := draft.get(*path, key) or ()):
                draft.put((*path, key), [each for each in names if each != name])
            if draft.get(*path, "default_class") == name:
                draft.put((*path, "default_class"), None)
    if name in draft.settings[section]:
        draft.delete(section, name)


def _change_users(draft: Draft, verb: str, asked: Words) -> bool:
    accounts = list(map(draft.account, asked.accounts))
    default = next((text for key, _, text in asked.specs if _is_default(key)), None)
    if verb == "add" and not accounts:
        if not default:
            raise Failure("Need an account for the user, as in account=NAME.")
        accounts = [draft.account(default)]
    members = [user for each in accounts for user in draft.projects[each].get("members", ())]
    has_acted = False
    for user in dict.fromkeys(asked.names or members):
        before = draft.accounts_of(user)
        if verb == "add":
            chosen = [each for each in accounts if each not in before]
            for account in chosen:
                draft.enter(("projects", account, "members"), user)
            if chosen[1:] and not before:
                draft.put(("users", user, "project"), chosen[0])
        else:
            chosen = [each for each in before if each in accounts or not accounts]
        for account in chosen if verb == "delete" else ():
            dismiss(draft, account, user)
        is_named = verb == "modify" and all(_is(key, "adminlevel") for key, _, _ in asked.specs)
        if chosen or is_named:
            has_acted = True
            for spec in asked.specs:
                set_for_user(draft, user, chosen, spec)
    return has_acted


def dismiss(draft: Draft, account: str, user: str) -> None:
    draft.enter(("projects", account, "members"), user, listed=False)
    draft.enter(("projects", account, "coordinators"), user, listed=False)
    draft.put(("projects", account, "users", user), None)


def _is_default(key: str) -> bool:
    return len(key) > 7 and "defaultaccount".startswith(key)


def set_for_user(draft: Draft, user: str, accounts: list[str], spec: Spec) -> None:
    key, _, text = spec
    if _is_default(key):
        if (account := draft.account(text)) not in draft.accounts_of(user):
            raise Failure(f"{user} has no association with account {account}. Add that first.")
        if draft.accounts_of(user)[1:]:
            draft.put(("users", user, "project"), account)
    elif _is(key, "adminlevel"):
        if not any(_is(text.lower(), each) for each in ("none", "operator", "administrator")):
            raise Failure(f"AdminLevel is None, Operator or Administrator, not {text[:40]!r}.")
        draft.enter(("cluster", "operators"), user, listed=not _is(text.lower(), "none"))
    else:
        for account in accounts:
            specifications.apply(draft, ("projects", account, "users", user), spec)
