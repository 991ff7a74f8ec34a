"""A seccomp filter for what Landlock leaves open: sockets, shared kernel objects, metadata, and older ABIs' gaps."""

import errno
import os
import platform
import socket
import struct

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16
_ALLOW, _FAIL, _KILL = 0x7FFF0000, 0x00050000, 0x80000000
_X32_CALLS = 0x40000000
_PR_SET_PDEATHSIG = 1

# By machine: its audit architecture, and its column in the tables of system calls.
_MACHINES = {"x86_64": (0xC000003E, 0), "aarch64": (0xC00000B7, 1)}

_Numbers = tuple[int | None, int | None]

_REFUSED: dict[str, _Numbers] = {
    "io_uring_setup": (425, 425),
    "shmget": (29, 194), "shmat": (30, 196), "shmctl": (31, 195), "semget": (64, 190), "semop": (65, 193),
    "semctl": (66, 191), "semtimedop": (220, 192), "msgget": (68, 186), "msgsnd": (69, 189), "msgrcv": (70, 188),
    "mq_open": (240, 180), "add_key": (248, 217), "request_key": (249, 218), "keyctl": (250, 219),
    "setsid": (112, 157), "setpgid": (109, 154), "unshare": (272, 97), "setns": (308, 268),
    "ptrace": (101, 117), "process_vm_readv": (310, 270), "process_vm_writev": (311, 271), "pidfd_getfd": (438, 438),
    "bpf": (321, 280), "perf_event_open": (298, 241), "syslog": (103, 116), "setpriority": (141, 140),
    "ioprio_set": (251, 30),
}  # fmt: skip

# Landlock does not cover a file's metadata, where a lesson could be left for a later worker. These calls report
# success and do nothing, because copying a file in the scratch folder makes them too.
_IGNORED: dict[str, _Numbers] = {
    "chmod": (90, None), "fchmod": (91, 52), "fchmodat": (268, 53), "fchmodat2": (452, 452),
    "chown": (92, None), "fchown": (93, 55), "lchown": (94, None), "fchownat": (260, 54),
    "utime": (132, None), "utimes": (235, None), "futimesat": (261, None), "utimensat": (280, 88),
    "setxattr": (188, 5), "lsetxattr": (189, 6), "fsetxattr": (190, 7), "setxattrat": (463, 463),
    "removexattr": (197, 14), "lremovexattr": (198, 15), "fremovexattr": (199, 16), "removexattrat": (466, 466),
    "file_setattr": (469, 469),
}  # fmt: skip

# These ioctls change the metadata of a file that is open only for reading, and no ABI of Landlock checks them.
_IOCTL: _Numbers = (16, 29)
_METADATA_IOCTLS = {
    "FS_IOC_SETFLAGS": 0x40086602, "FS_IOC_FSSETXATTR": 0x401C5820, "FS_IOC_SETVERSION": 0x40087602,
    "EXT4_IOC_SETVERSION": 0x40086604, "FS_IOC_ENABLE_VERITY": 0x40806685,
}  # fmt: skip

_SOCKET: _Numbers = (41, 198)
_ADDRESSING: dict[str, _Numbers] = {"connect": (42, 203), "bind": (49, 200)}
# Each with the argument that holds its flags. TCP Fast Open connects as it sends, which Landlock's ports can miss.
_SENDING: dict[_Numbers, int] = {(44, 206): 3, (46, 211): 2, (307, 269): 3}
_FAST_OPEN = 0x20000000
_SOCKETPAIR: _Numbers = (53, 199)
_PRLIMIT: _Numbers = (302, 261)
_PRCTL: _Numbers = (157, 167)

ABI_FOR_TRUNCATION, _ABI_FOR_DEVICES = 3, 5
_OPENING: dict[_Numbers, int] = {(2, None): 1, (257, 56): 2}  # open and openat, with the argument of their flags
_OPENAT2: _Numbers = (437, 437)
_TRUNCATE: _Numbers = (76, 45)
_ACCESS_MODE = 3


def _step(code: int, operand: int, if_true: int = 0, if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, if_true, if_false, operand)


def _sockets(number: int, unix: bool, internet: bool, refuse: int) -> list[bytes]:
    """Allow only the kinds of socket whose peers Landlock limits. Each kind is a family, a type and a protocol."""
    kinds = [(socket.AF_UNIX, kind, 0) for kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET) if unix]
    for family in (socket.AF_INET, socket.AF_INET6) if internet else ():
        kinds += [(family, socket.SOCK_STREAM, protocol) for protocol in (0, socket.IPPROTO_TCP)]
        kinds += [(family, socket.SOCK_DGRAM, protocol) for protocol in (0, socket.IPPROTO_UDP)]
    steps = []
    for family, kind, protocol in kinds:
        steps += [_step(_LOAD, _ARGUMENTS), _step(_IF_EQUAL, family, 0, 6)]
        steps += [_step(_LOAD, _ARGUMENTS + 8), _step(_AND, 0xF), _step(_IF_EQUAL, kind, 0, 3)]
        steps += [_step(_LOAD, _ARGUMENTS + 16), _step(_IF_EQUAL, protocol, 0, 1), _step(_RETURN, _ALLOW)]
    return [_step(_IF_EQUAL, number, 0, len(steps) + 1), *steps, _step(_RETURN, refuse)]


def _older_landlock(abi: int, column: int) -> list[bytes]:
    """Before ABI 3 Landlock does not check truncation, and before ABI 5 it does not check a device's ioctls.

    It does check an open for reading or writing. So every other way to a file is refused, wherever the file lies.
    """
    if not 1 <= abi < _ABI_FOR_DEVICES:
        return []
    refuse = _step(_RETURN, _FAIL | errno.EACCES)
    # A filter cannot read openat2's flags. Callers that get ENOSYS fall back on openat.
    steps = [_step(_IF_EQUAL, _OPENAT2[column] or 0, 0, 1), _step(_RETURN, _FAIL | errno.ENOSYS)]
    refused = [(_ACCESS_MODE, _ACCESS_MODE)]  # the mode that neither reads nor writes, and so opens anything
    if abi < ABI_FOR_TRUNCATION:
        steps += [_step(_IF_EQUAL, _TRUNCATE[column] or 0, 0, 1), refuse]
        refused.append((_ACCESS_MODE | os.O_TRUNC, os.O_RDONLY | os.O_TRUNC))
    for numbers, argument in _OPENING.items():
        tests = []
        for mask, flags in refused:
            tests += [_step(_LOAD, _ARGUMENTS + 8 * argument), _step(_AND, mask), _step(_IF_EQUAL, flags, 0, 1), refuse]
        if number := numbers[column]:
            steps += [_step(_IF_EQUAL, number, 0, len(tests) + 1), *tests, _step(_RETURN, _ALLOW)]
    return steps


def filter_program(abi: int, unix_sockets: bool, internet: bool) -> list[bytes] | None:
    """The filter's instructions, or None on a machine whose system calls are not listed here."""
    if platform.machine() not in _MACHINES:
        return None
    architecture, column = _MACHINES[platform.machine()]
    refuse = _FAIL | errno.EPERM
    program = [
        _step(_LOAD, _ARCHITECTURE),
        _step(_IF_EQUAL, architecture, 1, 0),
        _step(_RETURN, _KILL),
        _step(_LOAD, _NUMBER),
        _step(_IF_AT_LEAST, _X32_CALLS, 0, 1),
        _step(_RETURN, refuse),
    ]
    program += _older_landlock(abi, column)
    program += _sockets(_SOCKET[column] or 0, unix_sockets, internet, refuse)
    for numbers, argument in _SENDING.items():
        program += [_step(_IF_EQUAL, numbers[column] or 0, 0, 4), _step(_LOAD, _ARGUMENTS + 8 * argument)]
        program += [_step(_IF_ANY, _FAST_OPEN, 0, 1), _step(_RETURN, refuse), _step(_RETURN, _ALLOW)]
    program += [_step(_IF_EQUAL, _IOCTL[column] or 0, 0, 2 * len(_METADATA_IOCTLS) + 2), _step(_LOAD, _ARGUMENTS + 8)]
    for request in _METADATA_IOCTLS.values():
        program += [_step(_IF_EQUAL, request, 0, 1), _step(_RETURN, refuse)]
    program.append(_step(_RETURN, _ALLOW))
    refused = _REFUSED if unix_sockets or internet else _REFUSED | _ADDRESSING
    for calls, result in ((refused, refuse), (_IGNORED, _FAIL)):
        for number in filter(None, (numbers[column] for numbers in calls.values())):
            program += [_step(_IF_EQUAL, number, 0, 1), _step(_RETURN, result)]
    for numbers, argument, mask, value, if_equal, otherwise in [
        (_SOCKETPAIR, 1, 0xF, socket.SOCK_STREAM, _ALLOW, refuse),  # a datagram pair can send to any named socket
        (_PRLIMIT, 0, 0xFFFFFFFF, 0, _ALLOW, refuse),  # its own limits only
        (_PRCTL, 0, 0xFFFFFFFF, _PR_SET_PDEATHSIG, refuse, _ALLOW),
    ]:
        program += [
            _step(_IF_EQUAL, numbers[column] or 0, 0, 5),
            _step(_LOAD, _ARGUMENTS + 8 * argument),
            _step(_AND, mask),
            _step(_IF_EQUAL, value, 0, 1),
            _step(_RETURN, if_equal),
            _step(_RETURN, otherwise),
        ]
    return [*program, _step(_RETURN, _ALLOW)]
