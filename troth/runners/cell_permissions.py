"""What a phase's cells may reach, and what its command is told."""

import os
from collections.abc import Mapping

from troth.contracts.schema import Phase
from troth.records.plan import Plan
from troth.runners.data_folders import DataFolder
from troth.runners.workers.sandbox import Access
from troth.runners.workers.wire import Script
from troth.tables.dataset import DataSet

WEB_PORTS = (80, 443)


def access_for(phase: Phase, folders: Mapping[str, DataFolder]) -> Access:
    return Access(
        folders={name: str(folder.path) for name, folder in folders.items()},
        links={folder.in_study: str(folder.path) for folder in folders.values() if folder.in_study},
        shares_memory=bool(phase.command) or "gpu" in phase.allow,
        gpu="gpu" in phase.allow,
        gpus=os.environ.get("CUDA_VISIBLE_DEVICES"),
        ports=(phase.ports or WEB_PORTS) if "network" in phase.allow else (),
    )


def widest_access(plan: Plan, folders: Mapping[str, DataFolder]) -> Access:
    """All that any cell is given but the network, which is what the self-test should be given."""
    each = [access_for(phase, folders) for phase in plan.contract.phases]
    widest = {name: any(getattr(access, name) for access in each) for name in ("shares_memory", "gpu")}
    return each[0].model_copy(update=widest | {"ports": ()})


def script_for(plan: Plan, phase: Phase, data: Mapping[str, DataSet]) -> Script | None:
    if not phase.command:
        return None
    script = Script(
        command=phase.command, output=phase.output, answer=phase.answer, numbers=phase.measure or phase.numbers
    )
    if not phase.data:
        return script
    rows, columns = data[phase.data], dict[str, str](plan.contract.data[phase.data].columns.items())
    file = plan.contract.data[phase.data].file.lower().removesuffix(".gz")
    was_numbered = rows.fields[-1] == "id" and rows.ids == [str(n) for n in range(1, len(rows.ids) + 1)]
    form = {
        "suffix": file[-4:] if file.endswith((".csv", ".tsv")) else ".jsonl",
        "names": {f"{name}_": name for name in columns} | columns,
        "omit": ("id",) * was_numbered,
    }
    return script.model_copy(update=form)
