"""`deviations/2`: to the declared deviations, it adds those that show in how a study was run."""

from collections import Counter
from collections.abc import Iterator, Mapping

from troth.auditors.deviations import changed_files, find_deviations
from troth.auditors.history import StudyHistory
from troth.auditors.progress import sealed_results
from troth.auditors.violations import PHASE_NAME, mendable_violations, probe_tests
from troth.errors import Finding, counted, listed
from troth.records.entries import Amendment, CellDone, Confinement, PackagePin, Signoff, Start


def all_deviations(history: StudyHistory) -> Iterator[Finding]:
    yield from find_deviations(history)
    for check in (_signed_again, _packages_changed, _baseline_changed, _mended, _overruled, _unrecorded):
        yield from check(history)
    yield from (found for found in acceptable(history) if found.code not in history.version.plan.accept)


def acceptable(history: StudyHistory) -> Iterator[Finding]:
    """What is a deviation unless the contract lists its code under `accept`."""
    levels = weak_confinements(history)
    if any(level.can_leak for level in levels):
        yield unconfined(levels)
    if any(done.machine for done in history.all(CellDone).values()):
        yield Finding("cluster", "Cells ran on a cluster, whose workers could read sealed data and change results.")
    if start := history.last(Start):
        tests = probe_tests(history, start.code).values()
        yield from (finding for test in tests for finding in test.findings if finding.code == PHASE_NAME)


def weak_confinements(history: StudyHistory) -> list[Confinement]:
    places = [done.machine or history.start_before(number) for number, done in history.all(CellDone).items()]
    return [place.confinement for place in places if place and not place.confinement.is_full]


def unconfined(levels: list[Confinement]) -> Finding:
    reach = {"files": "open other files", "network": "use the network", "processes": "signal other processes"}
    opened = [words for part, words in reach.items() if any(getattr(level, part) == "open" for level in levels)]
    return Finding("unconfined", f"Workers were not fully confined: the code could {' and '.join(opened)}.")


def second_signoff(history: StudyHistory, signoff: Signoff) -> Finding | None:
    """The deviation that it is to sign this, where the runner could have tried other code on its data."""
    terms = signoff.terms
    if signoff.signed_elsewhere:
        message = (
            f"The PI had opened {listed(terms.data)} to other code or states before, by a sign-off that this log lacks."
        )
        return Finding("signed_again", message, terms.phase)
    for earlier in (other.terms for other in history.all(Signoff).values()):
        shared = [name for name, digest in terms.data.items() if digest in earlier.data.values()]
        if shared and not earlier.program.covers(terms.program):
            message = (
                f"Other code was signed off after {listed(shared)} had been opened to the runner, who could have "
                "read it or run a copy of the study."
            )
            where = changed_files(history, {earlier.code, terms.code}) or "installed packages"
            return Finding("signed_again", message, where)
    return None


def _signed_again(history: StudyHistory) -> Iterator[Finding]:
    found = (second_signoff(history.until(n - 1), signoff) for n, signoff in history.all(Signoff).items())
    yield from dict.fromkeys(filter(None, found))


def changed_packages(old: Mapping[str, PackagePin], new: Mapping[str, PackagePin]) -> list[str]:
    digests = [{(name, pin.digest) for name, pin in pins.items()} for pins in (old, new)]
    return sorted({name for name, _ in digests[0] ^ digests[1]})


def _packages_changed(history: StudyHistory) -> Iterator[Finding]:
    sealed = sealed_results(history)
    first = history.start_before(min(sealed)) if sealed else None
    later = [start for number, start in history.all(Start).items() if sealed and number > min(sealed)]
    changed = {
        name
        for start in later
        if first and first.packages and start.packages and start.code == first.code
        for name in changed_packages(first.packages.subject, start.packages.subject)
    }
    if changed:
        yield Finding("code_changed", "A package changed after sealed data had been scored.", listed(sorted(changed)))


def _baseline_changed(history: StudyHistory) -> Iterator[Finding]:
    changed = set()
    for number, start in history.all(Start).items():
        if (frozen := history.version_at(number).pins.frozen_code) and start.packages:
            local = {name: pin for name, pin in start.packages.frozen.items() if pin.is_local}
            changed.update(changed_packages(frozen.packages, local))
    if changed:
        message = "The frozen code imports a local package that is not as it was on the PI's machine at the freeze."
        yield Finding("baseline_changed", message, listed(sorted(changed)))


def _mended(history: StudyHistory) -> Iterator[Finding]:
    """Those that a later start or amendment follows. Any other still stands."""
    resumed = max((*history.all(Start), *history.all(Amendment)), default=1)
    earlier = mendable_violations(history.until(resumed))
    again = Counter(mendable_violations(history)) - Counter(earlier)
    for found in (found for found in dict.fromkeys(earlier) if found not in again):
        message = f"The study went on after a violation on open data. {found.code}: {found.message}"
        yield Finding("mended", message, found.where)


def _overruled(history: StudyHistory) -> Iterator[Finding]:
    for signoff in history.all(Signoff).values():
        for found in signoff.overruled:
            message = f"The PI overruled a scan. Reason: {signoff.reason} It had found: {found.message}"
            yield Finding("overruled", message, found.where)


def _unrecorded(history: StudyHistory) -> Iterator[Finding]:
    if files := [name for start in history.all(Start).values() for name in start.unrecorded]:
        yield unrecorded(files)


def unrecorded(files: list[str]) -> Finding:
    message = (
        f"Sealed data was used in a run that the log lacks: no entry had named {counted(len(files), 'file')} of sealed "
        "evidence. The log was cut, or restored from an earlier copy."
    )
    return Finding("unrecorded_run", message, f"ledger/evidence/{files[0]}")
