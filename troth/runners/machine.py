"""Describe this machine, as far as it can change a result."""

import os
import platform
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from troth.records.entries import Platform
from troth.version import VERSION

_PACKAGES = ("numpy", "scipy", "torch", "transformers", "tokenizers")


def describe(device: str) -> Platform:
    versions = {"python": platform.python_version(), "troth": VERSION}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    system = f"{platform.system()} {platform.machine()}"
    return Platform(system=system, processor=_processor(), device=device, versions=versions)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _processor() -> str:
    with suppress(OSError):
        lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().split("\n\n")[0].splitlines())
        facts = {key.strip(): value.strip() for key, _, value in lines}
        if "model name" in facts:
            return f"{facts['model name']} (family {facts.get('cpu family')}, model {facts.get('model')})"
    return platform.processor() or platform.machine()
