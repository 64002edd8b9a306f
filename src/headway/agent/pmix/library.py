"""The calls of OpenPMIx's server library that we use. It must be of release 4.2 or later."""

import ctypes
import os
from collections.abc import Iterable
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_int, c_size_t, c_void_p

DONE = -157  # PMIX_OPERATION_SUCCEEDED: no callback follows
NOT_SUPPORTED = -47
EVERY_RANK = 2**32 - 2

_STRING, _UINT16, _UINT32, _DATA_ARRAY, _RANK, _REGEX = 3, 13, 14, 39, 40, 49
_RANK_KEYS = ("pmix.rank", "pmix.grank", "pmix.apprank", "pmix.lldr")
_SHORT_KEYS = ("pmix.lrank", "pmix.nrank")


class Process(ctypes.Structure):
    _fields_ = (("namespace", ctypes.c_char * 256), ("rank", ctypes.c_uint32))


class _Array(ctypes.Structure):
    _fields_ = (("kind", ctypes.c_uint16), ("size", c_size_t), ("items", c_void_p))


# status, data, its size, the caller's own pointer, and a function that frees the data, with its own
FenceDone = CFUNCTYPE(None, c_int, c_char_p, c_size_t, c_void_p, c_void_p, c_void_p)
_Processes, _Infos = (POINTER(Process), c_size_t), (c_void_p, c_size_t)
Fence = CFUNCTYPE(c_int, *_Processes, *_Infos, c_void_p, c_size_t, FenceDone, c_void_p)
Abort = CFUNCTYPE(
    c_int, POINTER(Process), c_void_p, c_int, c_char_p, *_Processes, c_void_p, c_void_p
)


class _Module(ctypes.Structure):
    """The host's functions. Those that are left out, the library answers as unsupported."""

    _fields_ = (
        ("connected", c_void_p),
        ("finalized", c_void_p),
        ("abort", Abort),
        ("fence", Fence),
        ("others", c_void_p * 100),
    )


Facts = Iterable[tuple[str, "int | str | c_void_p | Facts"]]


class Server:
    """Raises OSError if the library is missing or refuses, and AttributeError if it is too old."""

    def __init__(self, settings: Facts, abort: object, fence: object) -> None:
        self._library = ctypes.CDLL("libpmix.so.2", ctypes.RTLD_GLOBAL)
        self._library.PMIx_Info_list_start.restype = c_void_p
        self._module = _Module(None, None, abort, fence)
        array = self._array(settings)
        self._call("server_init", byref(self._module), c_void_p(array.items), c_size_t(array.size))

    def compressed(self, how: str, text: str) -> c_void_p:
        """`how` is `regex` for a list of nodes, and `ppn` for their ranks."""
        result = c_void_p()
        self._call(f"generate_{how}", text.encode(), byref(result))
        return result

    def add_job(self, name: str, local_size: int, facts: Facts) -> None:
        array = self._array(facts)
        infos = c_void_p(array.items), c_size_t(array.size)
        self._call(
            "server_register_nspace", bytes(Process(name.encode())), local_size, *infos, None, None
        )

    def add_rank(self, name: str, rank: int, uid: int, gid: int) -> dict[str, str]:
        """Gives the variables by which it finds the server."""
        process, entries = Process(name.encode(), rank), POINTER(c_char_p)()
        self._call("server_register_client", byref(process), uid, gid, None, None, None)
        self._call("server_setup_fork", byref(process), byref(entries))
        variables: dict[str, str] = {}
        while entry := entries[len(variables)]:
            key, _, value = os.fsdecode(entry).partition("=")
            variables[key] = value
        return variables

    def _array(self, facts: Facts) -> _Array:
        listed, array = c_void_p(self._library.PMIx_Info_list_start()), _Array()
        for key, value in facts:
            self._call("Info_list_add", listed, key.encode(), *self._typed(key, value))
        self._call("Info_list_convert", listed, byref(array))
        return array

    def _typed(self, key: str, value: "int | str | c_void_p | Facts") -> tuple[object, int]:
        if isinstance(value, int) and key in _SHORT_KEYS:
            return byref(ctypes.c_uint16(value)), _UINT16
        if isinstance(value, int):
            return byref(ctypes.c_uint32(value)), _RANK if key in _RANK_KEYS else _UINT32
        if isinstance(value, str):
            return os.fsencode(value), _STRING
        if isinstance(value, c_void_p):
            return value, _REGEX
        return byref(self._array(value)), _DATA_ARRAY

    def _call(self, name: str, *arguments: object) -> None:
        if (status := getattr(self._library, f"PMIx_{name}")(*arguments)) not in (0, DONE):
            raise OSError(f"PMIx_{name} fails with status {status}")
