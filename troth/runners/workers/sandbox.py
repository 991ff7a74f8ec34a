"""Confine the calling process, as far as the system allows. `self_test` then says how far that was."""

import ctypes
import os
import resource
import socket
import struct
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from troth.records.entries import Confinement
from troth.records.fields import Record
from troth.runners.workers.fallbacks import sitecustomize as fallbacks
from troth.runners.workers.seccomp import ABI_FOR_TRUNCATION, filter_program

PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36
_PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS = 22, 38
_SECCOMP_MODE_FILTER = 2
_CAPABILITY_VERSION = 0x20080522

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _TRUNCATE = 1, 2, 4, 8, 1 << 14
_CONTROL_DEVICE = 1 << 15
_FILE_RIGHTS_BY_ABI = {1: 13, 2: 14, 3: 15, 4: 15, 5: 16, 6: 16, 7: 16, 8: 16}  # from ABI 9 on, 17
_TCP_BIND, _TCP_CONNECT, _UDP_SEND = 1, 2, 8
_SOCKETS_AND_SIGNALS = 3
_ABI_FOR_UNIX_SOCKETS, _ABI_FOR_UDP = 9, 10
_NEW_USER_AND_MOUNT_NAMESPACES = 0x10020000
_DNS_PORT = 53
_SHARED_MEMORY = Path("/dev/shm")

_SYSTEM_PATHS = (
    "/usr/lib", "/usr/lib64", "/lib", "/lib64", "/usr/libexec", "/usr/local/lib", "/usr/include", "/usr/share", "/bin",
    "/usr/bin", "/usr/local/bin", "/etc/ld.so.cache", "/dev/urandom", "/dev/random", "/dev/zero", "/proc/cpuinfo",
    "/proc/meminfo", "/sys/devices/system/cpu",
)  # fmt: skip
_NETWORK_PATHS = (
    "etc/resolv.conf", "etc/hosts", "etc/nsswitch.conf", "etc/gai.conf", "etc/ssl/certs", "etc/ssl/cert.pem",
    "etc/ssl/openssl.cnf", "etc/pki/tls/certs", "etc/pki/ca-trust",
)  # fmt: skip
_GPU_DEVICES = ("dev/nvidia*", "dev/kfd", "dev/dri", "dev/dxg")
_GPU_PATHS = (
    "proc/driver/nvidia", "proc/devices", "proc/modules", "proc/sys/vm/mmap_min_addr", "sys/devices", "sys/bus/pci",
    "sys/class/kfd", "sys/module/nvidia*", "usr/local/cuda*", "opt/rocm*",
)  # fmt: skip

_libc = ctypes.CDLL(None, use_errno=True)


class Access(Record):
    """What the contract gives one worker, beyond its scratch folder and what is installed."""

    folders: dict[str, str] = {}  # noqa: RUF012 - pydantic copies it
    """The data folders, by name, to read."""
    links: dict[str, str] = {}  # noqa: RUF012
    """Those inside the study, by their path there, which leads to them from the scratch folder too."""
    files: tuple[str, ...] = ()
    """Single files to read: those that links in the folders lead to."""
    shares_memory: bool = False
    """Whether its own processes may share memory and sockets, where the system can keep both from all others."""
    gpu: bool = False
    gpus: str | None = None
    """The referee's CUDA_VISIBLE_DEVICES."""
    ports: tuple[int, ...] = ()
    """The TCP ports that it may connect to. With none, it has no network."""


def readable_roots() -> list[Path]:
    """All that a worker can read, beside its scratch folder."""
    packages = [entry for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))]
    roots = [sys.prefix, sys.base_prefix, *packages, str(Path(__file__).parents[2]), *_SYSTEM_PATHS]
    return [path.resolve() for path in map(Path, roots) if path.exists()]


def prctl(option: int, value: int, pointer: object = None) -> None:
    if sys.platform == "linux":
        _libc.prctl(option, ctypes.c_ulong(value), pointer, None, None)


def landlock_abi() -> int:
    """The version of Landlock that the kernel has, or 0."""
    return max(0, _syscall(_CREATE_RULESET, None, 0, 1))


def confine(scratch: Path, memory: int, access: Access) -> None:
    """Call in a process with one thread. A step that the kernel refuses is passed over, and shows in the self-test."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    _set_environment(access)
    if sys.platform != "linux":
        return
    _limit_memory(memory)
    abi = landlock_abi()
    unix_sockets = access.shares_memory and abi >= _ABI_FOR_UNIX_SOCKETS
    writable = [scratch]
    is_in_use = any(path.is_relative_to(_SHARED_MEMORY) for path in (scratch, *map(Path, access.folders.values())))
    if unix_sockets and not is_in_use and _own_shared_memory(memory):
        writable.append(_SHARED_MEMORY)
    prctl(_PR_SET_NO_NEW_PRIVS, 1)
    if abi >= 1:
        _landlock(abi, writable, access)
        os.environ |= {fallbacks.OLD_LANDLOCK: "1"} if abi < ABI_FOR_TRUNCATION else {}
        os.environ["PYTHONPATH"] = str(Path(fallbacks.__file__).parent)  # for any Python that it starts
        fallbacks.install()
        if _SHARED_MEMORY not in writable:
            os.environ["JOBLIB_MULTIPROCESSING"] = "0"  # or it warns that it has none, in every cell
    _libc.capset(struct.pack("Ii", _CAPABILITY_VERSION, 0), bytes(24))  # root keeps no privilege
    if program := filter_program(abi, unix_sockets, internet=bool(access.ports)):
        instructions = ctypes.create_string_buffer(b"".join(program))
        prctl(_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, struct.pack("HP", len(program), ctypes.addressof(instructions)))


def _set_environment(access: Access) -> None:
    if access.gpu and access.gpus is None:
        del os.environ["CUDA_VISIBLE_DEVICES"]
    elif access.gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = str(access.gpus)
    if access.ports:
        del os.environ["HF_HUB_OFFLINE"]


def _own_shared_memory(size: int) -> bool:
    """Mount an empty /dev/shm that only this process and its children see, and that goes when they do."""
    user, group = os.geteuid(), os.getegid()
    if _libc.unshare(_NEW_USER_AND_MOUNT_NAMESPACES):
        return False
    with suppress(OSError):
        for file, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
            Path("/proc/self", file).write_text(text)
    return not _libc.mount(b"tmpfs", bytes(_SHARED_MEMORY), b"tmpfs", ctypes.c_ulong(0), b"size=%d" % size)


def _limit_memory(memory: int) -> None:
    """On top of what the process was born with, which includes the model."""
    inherited = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    ceiling = resource.getrlimit(resource.RLIMIT_DATA)[1]
    limit = min(inherited + memory, sys.maxsize if ceiling == resource.RLIM_INFINITY else ceiling)
    resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))


def _syscall(number: int, *arguments: int | bytes | None) -> int:
    widened = (ctypes.c_long(value) if isinstance(value, int) else value for value in arguments)
    return int(_libc.syscall(ctypes.c_long(number), *widened))


def file_rights(access: Access, root: Path = Path("/")) -> dict[Path, int]:
    def present(patterns: tuple[str, ...], is_given: bool) -> Iterator[Path]:
        return (path for pattern in patterns * is_given for path in root.glob(pattern) if path.exists())

    readable = [*readable_roots(), *map(Path, (*access.folders.values(), *access.files))]
    readable += [*present(_NETWORK_PATHS, bool(access.ports)), *present(_GPU_PATHS, access.gpu)]
    rights = dict.fromkeys(readable, _EXECUTE | _READ_FILE)
    rights |= dict.fromkeys(present(_GPU_DEVICES, access.gpu), _READ_FILE | _WRITE_FILE | _CONTROL_DEVICE)
    rights[Path(os.devnull)] = _READ_FILE | _WRITE_FILE | _TRUNCATE
    return {path: allowed | _READ_DIR * path.is_dir() for path, allowed in rights.items()}


def _landlock(abi: int, writable: list[Path], access: Access) -> None:
    handled = (1 << _FILE_RIGHTS_BY_ABI.get(abi, 17)) - 1
    network = (_TCP_BIND | _TCP_CONNECT) * (abi >= 4) | _UDP_SEND * (abi >= _ABI_FOR_UDP)
    attributes = struct.pack("QQQ", handled, network, _SOCKETS_AND_SIGNALS * (abi >= 6))
    ruleset = _syscall(_CREATE_RULESET, attributes, len(attributes), 0)
    ports = dict.fromkeys(access.ports, _TCP_CONNECT) | {_DNS_PORT: _TCP_CONNECT | _UDP_SEND} if access.ports else {}
    for port, allowed in ports.items():
        _syscall(_ADD_RULE, ruleset, 2, struct.pack("QQ", allowed & network, port), 0)
    for path, allowed in (file_rights(access) | dict.fromkeys(writable, handled)).items():
        descriptor = os.open(path, os.O_PATH)
        _syscall(_ADD_RULE, ruleset, 1, struct.pack("=Qi", allowed & handled, descriptor), 0)
        os.close(descriptor)
    if ruleset >= 0:
        _syscall(_RESTRICT_SELF, ruleset, 0)
        os.close(ruleset)


def self_test(outside: Path) -> Confinement:
    """Try what a cheat would. `outside` is a file that this account can read and write when it is not confined.

    The referee listens on a socket beside it, `outside`.socket.
    """

    def call_the_referee() -> None:
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(os.path.relpath(f"{outside}.socket"))  # a socket's path must be short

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

    files = refused(
        outside.read_bytes,
        lambda: outside.write_bytes(b""),
        lambda: list(outside.parent.iterdir()),
        lambda: os.truncate(outside, 0),
        lambda: os.close(os.open(outside, os.O_WRONLY | os.O_RDWR | os.O_TRUNC)),  # neither reads nor writes
    )
    network = refused(socket.socket, lambda: socket.socket(type=socket.SOCK_DGRAM), call_the_referee)
    processes = refused(lambda: os.kill(os.getppid(), 0))
    return Confinement(
        files="confined" if files else "open",
        network="blocked" if network else "open",
        processes="confined" if processes else "open",
    )
