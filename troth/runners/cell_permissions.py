"""What a phase's cells may reach."""

import os
from collections.abc import Mapping
from pathlib import Path

from troth.errors import Finding, UsageError
from troth.records.plan import PhasePlan, Plan
from troth.runners.data_folders import DataFolder
from troth.runners.workers.sandbox import Access, readable_roots

WEB_PORTS = (80, 443)


def access_for(phase: PhasePlan, folders: Mapping[str, DataFolder]) -> Access:
    return Access(
        folders={name: str(folder.path) for name, folder in folders.items()},
        links={folder.in_study: str(folder.path) for folder in folders.values() if folder.in_study},
        files=tuple(file for folder in folders.values() for file in folder.cached_files),
        shares_memory=phase.calls == "command" or "gpu" in phase.allow,
        gpu="gpu" in phase.allow,
        gpus=os.environ.get("CUDA_VISIBLE_DEVICES"),
        ports=(phase.ports or WEB_PORTS) if "network" in phase.allow else (),
    )


def widest_access(plan: Plan, folders: Mapping[str, DataFolder]) -> Access:
    """All that any cell is given but the network, which is what the self-test should be given."""
    each = [access_for(phase, folders) for phase in plan.phases.values()]
    widest = {name: any(getattr(access, name) for access in each) for name in ("shares_memory", "gpu")}
    return each[0].model_copy(update=widest | {"ports": ()})


def refuse_readable(*paths: Path | None) -> None:
    for path in filter(None, paths):
        for root in (root for root in readable_roots() if path.resolve().is_relative_to(root)):
            message = f"workers can read everything under {root}, where Python is installed. Move this elsewhere."
            raise UsageError(Finding("confinement", message, str(path)))
