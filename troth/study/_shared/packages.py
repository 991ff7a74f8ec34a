"""The installed packages of a study: those of the agent's code, of the frozen code, and of the PI's scorers."""

from collections.abc import Iterator, Mapping
from functools import cached_property

from troth.auditors.conduct import changed_packages
from troth.auditors.history import StudyHistory
from troth.auditors.progress import StudyProgress
from troth.errors import Finding, IntegrityError
from troth.phases.command.spec import CodeSettings
from troth.records import limits
from troth.records.entries import PackagePin, Packages
from troth.records.plan import Plan
from troth.runners.packages import Installed, Package, modules_run_by


class StudyPackages:
    def __init__(self, history: StudyHistory, code: Mapping[str, bytes]) -> None:
        """Nothing is read yet, so that the workers' parent can start meanwhile."""
        self._history, self._code = history, code

    @cached_property
    def _found(self) -> dict[str, dict[str, Package]]:
        history, installed = self._history, Installed()
        plan, pins = history.version.plan, history.version.pins
        has_scorers = any(score.function for score in plan.scores.values())
        frozen = history.code(pins.frozen_code.snapshot) if pins.frozen_code else None
        return {
            "subject": installed.imported_by(self._code, _named_by(plan)),
            "frozen": {} if frozen is None else installed.imported_by(frozen, _named_by(plan)),
            "scorers": installed.imported_by(history.files(pins.files)) if has_scorers else {},
        }

    @cached_property
    def pins(self) -> Packages:
        return Packages(**{importer: _pins(found) for importer, found in self._found.items()})

    def are_due(self, progress: StudyProgress) -> bool:
        """Whether a start must record them though no cell is to run: they changed, or a sign-off will bind them."""
        start = self._history.start_for(progress.code)
        known = start.packages if start and start.code == progress.code else None
        return known != self.pins if known else progress.stage == "signoff"

    def local_files(self) -> dict[str, bytes]:
        """Those of the agent's local packages, as far as they are on this machine and fit the limit on code."""
        files, room = {}, limits.CODE_BYTES
        for package in (package for package in self._found["subject"].values() if _is_local(package)):
            for path, size, *_ in package.pinned_stamps:
                if size <= room:
                    files[f"installed/{path}"], room = (package.root / path).read_bytes(), room - size
        return files

    def require_untouched(self) -> None:
        """Called after each cell, so it leaves out the released packages, which are large."""
        packages = {package for found in self._found.values() for package in found.values()}
        for package in (package for package in packages if not package.is_released):
            if package.stamps() != package.pinned_stamps:
                message = "this package changed during the run, so the cell was not kept. Run again."
                raise IntegrityError(Finding("package", message, package.name))


def differing_packages(old: Packages, new: Packages) -> list[str]:
    names = (changed_packages(getattr(old, importer), getattr(new, importer)) for importer in Packages.model_fields)
    return sorted({name for each in names for name in each})


def _is_local(package: Package) -> bool:
    return not package.is_released and package.pin.is_local


def local_packages(plan: Plan, code: Mapping[str, bytes]) -> dict[str, PackagePin]:
    """Another machine has other builds of the released ones, so only these can be pinned ahead of the run."""
    found = Installed().imported_by(code, _named_by(plan))
    return _pins({name: package for name, package in found.items() if _is_local(package)})


def _pins(packages: Mapping[str, Package]) -> dict[str, PackagePin]:
    return {name: package.pin for name, package in packages.items()}


def _named_by(plan: Plan) -> Iterator[str]:
    """A command may run an installed module, or a program that has a package's name."""
    for phase in plan.phases.values():
        if phase.calls == "command":
            command = phase.read(CodeSettings).command
            yield from (*modules_run_by(" ".join(command)), command[0], f"distribution {command[0]}")
