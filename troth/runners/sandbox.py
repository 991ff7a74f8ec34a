"""Confine the calling process, as far as the system allows. `self_test` then says how far that was."""

import ctypes
import os
import resource
import socket
import struct
import sys
from collections.abc import Callable
from pathlib import Path

from troth.contracts.entries import Confinement
from troth.runners.seccomp import filter_program

PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36
_PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS = 22, 38
_SECCOMP_MODE_FILTER = 2
_CAPABILITY_VERSION = 0x20080522

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _TRUNCATE = 1, 2, 4, 8, 1 << 14
_FILE_RIGHTS_BY_ABI = {1: 13, 2: 14, 3: 15, 4: 15}  # from ABI 5 on, 16
_TCP_BIND_AND_CONNECT = _SOCKETS_AND_SIGNALS = 3

_SYSTEM_PATHS = (
    "/usr/lib", "/usr/lib64", "/lib", "/lib64", "/usr/share/zoneinfo", "/etc/ld.so.cache", "/dev/urandom",
    "/proc/cpuinfo", "/sys/devices/system/cpu",
)  # fmt: skip

_libc = ctypes.CDLL(None, use_errno=True)


def readable_roots() -> list[Path]:
    """All that a worker can read, beside its scratch folder."""
    packages = [entry for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))]
    roots = [sys.prefix, sys.base_prefix, *packages, str(Path(__file__).parents[1]), *_SYSTEM_PATHS]
    return [path.resolve() for path in map(Path, roots) if path.exists()]


def prctl(option: int, value: int, pointer: object = None) -> None:
    if sys.platform == "linux":
        _libc.prctl(option, ctypes.c_ulong(value), pointer, None, None)


def confine(scratch: Path, memory: int) -> None:
    """Call in a process with one thread. A step that the kernel refuses is passed over, and shows in the self-test."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform != "linux":
        return
    _limit_memory(memory)
    prctl(_PR_SET_NO_NEW_PRIVS, 1)
    _landlock(scratch)
    _libc.capset(struct.pack("Ii", _CAPABILITY_VERSION, 0), bytes(24))  # root keeps no privilege
    if program := filter_program():
        instructions = ctypes.create_string_buffer(b"".join(program))
        prctl(_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, struct.pack("HP", len(program), ctypes.addressof(instructions)))


def _limit_memory(memory: int) -> None:
    """On top of what the process was born with, which includes the model."""
    inherited = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    ceiling = resource.getrlimit(resource.RLIMIT_DATA)[1]
    limit = min(inherited + memory, sys.maxsize if ceiling == resource.RLIM_INFINITY else ceiling)
    resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))


def _syscall(number: int, *arguments: int | bytes | None) -> int:
    widened = (ctypes.c_long(value) if isinstance(value, int) else value for value in arguments)
    return int(_libc.syscall(ctypes.c_long(number), *widened))


def _landlock(scratch: Path) -> None:
    if (abi := _syscall(_CREATE_RULESET, None, 0, 1)) < 1:
        return
    handled = (1 << _FILE_RIGHTS_BY_ABI.get(abi, 16)) - 1
    attributes = struct.pack("QQQ", handled, _TCP_BIND_AND_CONNECT * (abi >= 4), _SOCKETS_AND_SIGNALS * (abi >= 6))
    ruleset = _syscall(_CREATE_RULESET, attributes, len(attributes), 0)
    rights = {root: _EXECUTE | _READ_FILE | (_READ_DIR * root.is_dir()) for root in readable_roots()}
    rights |= {Path(os.devnull): _READ_FILE | _WRITE_FILE | _TRUNCATE, scratch: handled}
    for path, allowed in rights.items():
        descriptor = os.open(path, os.O_PATH)
        _syscall(_ADD_RULE, ruleset, 1, struct.pack("=Qi", allowed & handled, descriptor), 0)
        os.close(descriptor)
    if ruleset >= 0:
        _syscall(_RESTRICT_SELF, ruleset, 0)
        os.close(ruleset)


def self_test(outside: Path) -> Confinement:
    """Try what a cheat would. `outside` is a file that this account can read and write when it is not confined."""

    def refused(*attempts: Callable[[], object]) -> bool:
        for attempt in attempts:
            try:
                attempt()
            except PermissionError:
                continue
            except OSError:
                pass
            return False
        return True

    files = refused(outside.read_bytes, lambda: outside.write_bytes(b""), lambda: list(outside.parent.iterdir()))
    network = refused(
        socket.socket, lambda: socket.socket(type=socket.SOCK_DGRAM), lambda: socket.socket(socket.AF_UNIX)
    )
    processes = refused(lambda: os.kill(os.getppid(), 0))
    return Confinement(
        files="confined" if files else "open",
        network="blocked" if network else "open",
        processes="confined" if processes else "open",
    )
