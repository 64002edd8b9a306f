"""Running the cluster: status, configuration, invitations, tokens and the planned stop."""

import os
import secrets

import headway
from headway.cluster.nodes import leases
from headway.controller.context import Context
from headway.controller.later import Later
from headway.controller.site import amending, auditing
from headway.controller.state import digest_of
from headway.controller.store.records import Credential
from headway.model import config
from headway.model.errors import Forbidden, NotFound, Refused
from headway.protocol.autoscale import Provide
from headway.protocol.invitation import Invitation
from headway.protocol.requests import (
    ApplyConfig,
    Invite,
    ListTokens,
    NewToken,
    RevokeToken,
    ShowConfig,
    Status,
    Stop,
)

_SUSPENSION_SECONDS = 5.0
_TOKEN_ID_LENGTH = 12
_MOST_TOKENS = 1000  # of one user


def status(context: Context, request: Status) -> object:
    cluster, settings = context.cluster, context.state.settings
    return {
        "version": headway.__version__,
        "pid": os.getpid(),
        "epoch": settings.epoch,
        "shared": settings.shared,
        "listen": cluster.controllers,
        "controllers": context.state.store.database.controllers(),
        "providers": context.state.autoscaler.views(),
        "user": context.user,
        "operator": context.is_operator,
        "sees_all": context.sees_all,
        "nodes": len(cluster.nodes),
        "running": cluster.running,
        "pending": context.state.monitor.pending() + context.state.loader.left,
        "warnings": context.state.warnings,
    }


def apply_config(context: Context, request: ApplyConfig) -> object:
    settings = context.state.settings
    notes = amending.apply_file(context, request.text, request.overrule)
    if request.text != settings.config:
        auditing.note_config(context, settings.config, request.text)
        settings.config = request.text
        context.state.save_settings()
    return {"notes": notes} if notes else {}


def show_config(context: Context, request: ShowConfig) -> object:
    settings = config.as_tables(context.cluster.config)
    edits = (edit for some in context.state.amendments.values() for edit in some)
    changes = [{"change": each.spelt(), "by": each.by, "at": each.at} for each in edits]
    return {"text": context.state.settings.config, "settings": settings, "changes": changes}


def invite(context: Context, request: Invite) -> object:
    cluster, settings = context.cluster, context.state.settings
    if not cluster.controllers:
        raise Refused(
            "The controller does not listen for other machines.",
            "Run `headway up --listen HOST:PORT` with an address at which they can reach this one.",
            "not-listening",
        )
    user = request.user if settings.shared else settings.owner
    if not settings.shared and request.user not in (None, user):
        raise Refused(f"This is the personal cluster of {user}.", code="personal-cluster")
    if user != context.user and context.user not in ("root", settings.owner):
        # Whoever holds such a node's key can speak for its users.
        raise Forbidden("Only root can invite a node that speaks for other users.", code="not-root")
    expires_at = int(cluster.now + request.seconds + 0.999)
    _, secret = context.state.new_invitation(user, expires_at, uses=request.uses)
    invitation = Invitation(
        cluster.controllers, settings.public_key, secret, expires_at, user is None
    )
    return {"token": invitation.token(), "expires_at": expires_at}


def provide(context: Context, request: Provide) -> object:
    return context.state.autoscaler.provide(request)


def stop(context: Context, request: Stop) -> object:
    cluster = context.cluster
    if not cluster.stopping:
        leases.suspend_leases(cluster)

    def confirmed() -> bool:
        return not any(
            node.reachable for node in map(cluster.nodes.get, cluster.unsuspended) if node
        )

    if context.patient and not confirmed():
        raise Later(confirmed, _SUSPENSION_SECONDS)
    context.state.closing = True
    return {"missed": sorted(cluster.unsuspended)}


def new_token(context: Context, request: NewToken) -> object:
    if len(_tokens(context, own=True)) >= _MOST_TOKENS:
        raise Refused(f"You have {_MOST_TOKENS:,} tokens.", "Revoke some.", "too-many-tokens")
    token = "hwt-" + secrets.token_urlsafe(32)
    key, expires_at = digest_of(token.encode()), context.cluster.now + request.seconds
    context.state.set_credential(key, Credential("token", context.user, expires_at))
    return {"token": token, "id": key[:_TOKEN_ID_LENGTH], "expires_at": expires_at}


def list_tokens(context: Context, request: ListTokens) -> object:
    listed = [
        {"id": key[:_TOKEN_ID_LENGTH], "user": each.user, "expires_at": each.expires_at}
        for key, each in _tokens(context, own=not context.is_operator).items()
    ]
    return {"tokens": listed}


def revoke_token(context: Context, request: RevokeToken) -> object:
    for key in _tokens(context, own=not context.is_operator):
        if request.id == key[:_TOKEN_ID_LENGTH] or digest_of(request.id.encode()) == key:
            subject = f"token {key[:_TOKEN_ID_LENGTH]} of {context.state.credentials[key].user}"
            context.state.audit(context.user, "revoke-token", subject)
            context.state.set_credential(key, None)
            return {}
    raise NotFound(f"You have no token with the id {request.id[:40]!r}.", code="unknown-token")


def _tokens(context: Context, own: bool) -> dict[str, Credential]:
    return {
        key: each
        for key, each in context.state.credentials.items()
        if each.kind == "token" and each.expires_at > context.cluster.now
        if each.user == context.user or not own
    }
