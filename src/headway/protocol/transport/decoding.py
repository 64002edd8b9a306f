"""Decode the link's messages, so that one unreadable order or report spoils no other."""

from typing import Any

import msgspec
from msgspec import Raw, Struct
from msgspec.msgpack import Decoder

from headway.protocol import link

ERRORS = (msgspec.DecodeError, UnicodeError, RecursionError)


class _Up(Struct, tag="Up"):
    session: str
    seq: int
    reports: tuple[Raw, ...]
    version: int = 0
    challenge: str = ""


class _Down(Struct, tag="Down"):
    session: str
    seq: int
    epoch: int
    orders: tuple[Raw, ...]
    blobs: dict[str, bytes] = {}


class _Outline(Struct):
    type: str = ""
    part: link.Part | None = None
    sent_at: float | None = None


_TO_CONTROLLER: "Decoder[link.ToController]" = Decoder(link.ToController)
_TO_AGENT: "Decoder[link.ToAgent]" = Decoder(link.ToAgent)
_REPORT: "Decoder[link.Report]" = Decoder(link.Report)
_ORDER: "Decoder[link.Order]" = Decoder(link.Order)


def to_controller(packet: bytes | memoryview) -> link.ToController | link.Unreadable:
    try:
        return _TO_CONTROLLER.decode(packet)
    except ERRORS as error:
        unreadable = _stand_in(packet, error)
    try:
        up = msgspec.msgpack.decode(packet, type=_Up)
    except ERRORS:
        return unreadable
    reports = tuple(_item(_REPORT, each) for each in up.reports)
    return link.Up(up.session, up.seq, reports, up.version, up.challenge)


def to_agent(packet: bytes) -> link.ToAgent | link.Unreadable:
    try:
        return _TO_AGENT.decode(packet)
    except ERRORS as error:
        unreadable = _stand_in(packet, error)
    try:
        down = msgspec.msgpack.decode(packet, type=_Down)
    except ERRORS:
        return unreadable
    orders = tuple(_item(_ORDER, each) for each in down.orders)
    return link.Down(down.session, down.seq, down.epoch, orders, down.blobs)


def _item(decoder: "Decoder[Any]", raw: Raw) -> Any:
    try:
        return decoder.decode(raw)
    except ERRORS as error:
        return _stand_in(raw, error)


def _stand_in(packet: bytes | memoryview | Raw, error: Exception) -> link.Unreadable:
    try:
        outline = msgspec.msgpack.decode(packet, type=_Outline)
    except ERRORS:
        outline = _Outline()
    return link.Unreadable(outline.type[:40], str(error)[:200], outline.part, outline.sent_at)
