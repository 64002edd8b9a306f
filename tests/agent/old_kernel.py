"""`old_kernel.py COMMAND...`: run it as on Linux 4.18, without the calls of 5.1 and later."""

import ctypes
import errno
import os
import struct
import sys

FIRST_MISSING = 424  # pidfd_send_signal; from here on, all architectures number them alike

# From linux/prctl.h, linux/filter.h and linux/seccomp.h.
NO_NEW_PRIVILEGES, SET_SECCOMP, FILTER = 38, 22, 2
READ_WORD, SKIP_UNLESS_AT_LEAST, RETURN = 0x20, 0x35, 0x06
FAIL, ALLOW = 0x50000, 0x7FFF0000

rows = [
    (READ_WORD, 0, 0, 0),
    (SKIP_UNLESS_AT_LEAST, 0, 1, FIRST_MISSING),
    (RETURN, 0, 0, FAIL | errno.ENOSYS),
    (RETURN, 0, 0, ALLOW),
]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *row) for row in rows))
program = ctypes.create_string_buffer(struct.pack("HP", len(rows), ctypes.addressof(code)))
for arguments in ((NO_NEW_PRIVILEGES, 1, 0), (SET_SECCOMP, FILTER, ctypes.addressof(program))):
    assert not ctypes.CDLL(None).prctl(*map(ctypes.c_ulong, (*arguments, 0, 0)))
os.execvp(sys.argv[1], sys.argv[1:])
