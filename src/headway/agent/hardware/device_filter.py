"""Keep a cgroup's processes from opening some devices. In cgroup v2 that takes a BPF program."""

import ctypes
import os
import struct
from collections.abc import Collection

from headway.agent import linux

# From linux/bpf.h.
_LOAD, _ATTACH = 5, 8
_DEVICE_PROGRAM, _DEVICE_HOOK, _ALLOW_MULTI = 15, 6, 2
_CHARACTER_DEVICE = 2
_READ_WORD, _AND, _SET, _SKIP_UNLESS, _RETURN = 0x61, 0x57, 0xB7, 0x55, 0x95
_RESULT, _REQUEST, _KIND, _MAJOR, _MINOR = range(5)  # registers


class _Instruction(ctypes.Structure):
    _fields_ = (
        ("code", ctypes.c_uint8),
        ("target", ctypes.c_uint8, 4),
        ("source", ctypes.c_uint8, 4),
        ("offset", ctypes.c_int16),
        ("value", ctypes.c_int32),
    )


def deny(cgroup: str, devices: Collection[tuple[int, int]]) -> None:
    """`devices` are character devices, by major and minor number. This lasts as the cgroup does."""
    rows = [
        (_READ_WORD, _KIND, _REQUEST, 0, 0),
        (_AND, _KIND, 0, 0, 0xFFFF),
        (_READ_WORD, _MAJOR, _REQUEST, 4, 0),
        (_READ_WORD, _MINOR, _REQUEST, 8, 0),
    ]
    for major, minor in devices:
        rows += [
            (_SKIP_UNLESS, _KIND, 0, 4, _CHARACTER_DEVICE),
            (_SKIP_UNLESS, _MAJOR, 0, 3, major),
            (_SKIP_UNLESS, _MINOR, 0, 2, minor),
            (_SET, _RESULT, 0, 0, 0),
            (_RETURN, 0, 0, 0, 0),
        ]
    rows += [(_SET, _RESULT, 0, 0, 1), (_RETURN, 0, 0, 0, 0)]
    code = (_Instruction * len(rows))(*(_Instruction(*row) for row in rows))
    licence = ctypes.create_string_buffer(b"Apache-2.0")
    places = ctypes.addressof(code), ctypes.addressof(licence)
    program = linux.bpf(_LOAD, struct.pack("IIQQ", _DEVICE_PROGRAM, len(rows), *places))
    try:
        directory = os.open(cgroup, os.O_RDONLY | os.O_DIRECTORY)
        try:
            linux.bpf(_ATTACH, struct.pack("4I", directory, program, _DEVICE_HOOK, _ALLOW_MULTI))
        finally:
            os.close(directory)
    finally:
        os.close(program)
