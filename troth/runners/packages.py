"""Find the installed packages that code imports, and pin each by its version and files. None is imported here."""

import csv
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib import metadata, util
from pathlib import Path

from blake3 import blake3
lazy from platformdirs import user_cache_path

from troth.records.entries import PackagePin
from troth.runners.workers.sandbox import readable_roots
from troth.runners.workers.source_imports import IMPORTS_BY_NAME, dotted_names, imported_modules, quoted_words
from troth.version import VERSION

_TROTH = Path(__file__).parents[1]
_TROTHS_LIBRARIES = ("braid", "memories", "grpo", "systems")
_MOST_FILES_PARSED = 300


@dataclass(frozen=True, eq=False)
class Package:
    name: str
    version: str
    root: Path
    paths: tuple[str, ...]
    """Of its files, from the root."""
    is_released: bool
    """Whether it was installed from an index. Any other may be work in progress."""

    def stamps(self) -> list[tuple[str, int, int, int, int]]:
        """No write leaves these as they were."""
        found = []
        for path in self.paths:
            with suppress(OSError):
                details = os.stat(f"{self.root}/{path}")  # noqa: PTH116 - torch has 12,000 files
                found.append((path, details.st_size, details.st_ino, details.st_mtime_ns, details.st_ctime_ns))
        return found

    @cached_property
    def pinned_stamps(self) -> list[tuple[str, int, int, int, int]]:
        return self.stamps()

    @cached_property
    def pin(self) -> PackagePin:
        """Reading torch takes seconds, so a released package's digest is kept until one of its files is touched."""
        stamps = self.pinned_stamps
        if not self.is_released:
            return PackagePin(version=self.version, digest=self._digest(), is_local=not self.name.startswith("troth."))
        cache = user_cache_path("troth") / "packages" / blake3(json.dumps(stamps).encode()).hexdigest()
        with suppress(OSError, ValueError):
            return PackagePin(version=self.version, digest=cache.read_text())
        pin = PackagePin(version=self.version, digest=self._digest())
        with suppress(OSError):
            cache.parent.mkdir(parents=True, exist_ok=True)
            cache.write_text(pin.digest)
        return pin

    def _digest(self) -> str:
        def of_file(path: str) -> str:
            with suppress(OSError):
                return blake3().update_mmap(self.root / path).hexdigest()
            return "unreadable"

        paths = [path for path, *_ in self.pinned_stamps]
        with ThreadPoolExecutor() as threads:
            return blake3(json.dumps([paths, list(threads.map(of_file, paths))]).encode()).hexdigest()


class Installed:
    """What this Python can import, as it was when each package was first asked for."""

    def __init__(self) -> None:
        self._found: dict[str, tuple[list[Package], list[str]]] = {}

    def imported_by(self, code: Mapping[str, bytes], named: Iterable[str] = ()) -> dict[str, Package]:
        """With all that they need in turn. `named` has further words that may be modules, such as a command's."""
        own = {path.partition("/")[0].removesuffix(".py") for path in code}
        waiting = [name for name in (*self._imports(code.items()), *named) if name not in own]
        packages: dict[str, Package] = {}
        seen = set()
        while waiting:
            if (name := waiting.pop()) not in seen:
                seen.add(name)
                if name not in self._found:
                    self._found[name] = self._find(name)
                found, needed = self._found[name]
                packages |= {package.name: package for package in found}
                waiting += needed
        return dict(sorted(packages.items()))

    def _imports(self, files: Iterable[tuple[str, bytes]]) -> Iterator[str]:
        for path, source in files:
            is_script = source.startswith(b"#!")
            if is_script or path.endswith(".sh"):
                yield from modules_run_by(source.decode(errors="replace"))
            imported = set(imported_modules(source)) if is_script or path.endswith(".py") else set()
            yield from imported
            yield from (f"file {file}" for file in _quoted_files(source)) if imported else ()
            if "troth" in imported:
                yield from (f"troth.{name}" for name in set(dotted_names(source)) & set(_TROTHS_LIBRARIES))
            if imported & IMPORTS_BY_NAME:  # the name may be computed, so take all that could be the agent's
                yield from (*(re.split(r"[.:]", text)[0] for text in quoted_words(source)), *self._unreleased)

    def _find(self, name: str) -> tuple[list[Package], list[str]]:
        """The packages that a module's or a distribution's name stands for, and the names that they need."""
        if name.startswith("troth."):
            return self._loose(name, VERSION, [next(_TROTH.glob(f"{name.partition('.')[2]}*"))])
        if name.startswith("file "):
            file = Path(name.partition(" ")[2])
            return [Package(file.name, "", file.parent, (file.name,), is_released=False)], []
        if name.startswith("distribution "):
            with suppress(metadata.PackageNotFoundError):
                return self._of_distribution(metadata.distribution(name.partition(" ")[2]))
            return [], []
        if name == "troth" or name in sys.stdlib_module_names or not (places := _places(name)):
            return [], []
        owners = self._owners(name, places)
        if owners and all(map(_is_released, owners)):
            return [], [f"distribution {_normalised(owner.name)}" for owner in owners]
        packages, needed = self._loose(name, owners[0].version if owners else "", places)
        return packages, [*needed, *(name for owner in owners for name in _required(owner.metadata))]

    def _of_distribution(self, distribution: metadata.Distribution) -> tuple[list[Package], list[str]]:
        about = distribution.metadata  # which is parsed at each use
        if (name := _normalised(about["Name"])) in ("troth", "troth-light"):
            return [], []
        paths = _recorded_paths(distribution)
        if not _is_released(distribution):
            return [], [name.replace("-", "_"), *_top_level(paths), *_required(about)]
        root = Path(str(distribution.locate_file("")))
        return [Package(name, about["Version"], root, tuple(paths), is_released=True)], _required(about)

    def _loose(self, name: str, version: str, places: list[Path]) -> tuple[list[Package], list[str]]:
        root = places[0].parent
        paths = sorted(os.path.relpath(path, root) for place in places for path in _files_in(place))
        sources = [path for path in paths if path.endswith(".py")]
        parsed = ((path, (root / path).read_bytes()) for path in sources if len(sources) <= _MOST_FILES_PARSED)
        return [Package(name, version, root, tuple(paths), is_released=False)], list(self._imports(parsed))

    def _owners(self, name: str, places: list[Path]) -> list[metadata.Distribution]:
        """The distributions that installed the module where Python finds it."""
        with suppress(metadata.PackageNotFoundError):  # most share its name, which spares reading every RECORD
            namesake = metadata.distribution(name)
            if _installed(namesake, places):
                return [namesake]
        return [each for each in self._by_module.get(name, ()) if _installed(each, places)]

    @cached_property
    def _by_module(self) -> dict[str, list[metadata.Distribution]]:
        found: dict[str, list[metadata.Distribution]] = {}
        for distribution in metadata.distributions():
            for name in _top_level((distribution.read_text("RECORD") or "").splitlines()):
                found.setdefault(name, []).append(distribution)
        return found

    @cached_property
    def _unreleased(self) -> list[str]:
        names = _top_level(path.name + "/" * path.is_dir() for folder in _site_folders() for path in folder.glob("*"))
        return [name for name in names if not any(map(_is_released, self._by_module.get(name, ())))]


def modules_run_by(command: str) -> list[str]:
    return re.findall(r"\s-m\s+(\w+)", command)


def _site_folders() -> list[Path]:
    return [Path(entry) for entry in sys.path if entry.endswith("-packages")]


def _quoted_files(source: bytes) -> Iterator[Path]:
    """A worker can read all of Python's installation, so a file that was put there can stand in for an asset."""
    folders = [*_site_folders(), Path(sys.prefix)]
    paths = {folder / word for word in set(quoted_words(source)) if "." in word for folder in folders}
    # os.path, since Path raises on a long name
    yield from (p for p in paths if os.path.isfile(p) and any(map(p.is_relative_to, folders)))  # noqa: PTH113


def _places(name: str) -> list[Path]:
    """Not what only this process finds, in the folder that it was started from."""
    spec = None
    with suppress(ImportError, ValueError):
        spec = util.find_spec(name) if name.isidentifier() and not name.startswith("__") else None
    if spec is None:
        return []
    file = [spec.origin] if spec.has_location and spec.origin else []
    places, roots = list(map(Path, spec.submodule_search_locations or file)), readable_roots()
    is_linked = bool(file) and places[0].parent.resolve() not in (Path.cwd(), Path(sys.path[0]).resolve())
    return [place for place in places if is_linked or any(map(place.resolve().is_relative_to, roots))]


def _files_in(place: Path) -> Iterator[Path]:
    if place.is_file():
        yield place
    for parent, children, files in place.walk():
        children[:] = (child for child in children if child != "__pycache__" and not child.startswith("."))
        yield from (parent / file for file in files if not file.startswith("."))


def _recorded_paths(distribution: metadata.Distribution) -> list[str]:
    """Without what differs between two installs of one wheel."""
    rows = csv.reader((distribution.read_text("RECORD") or "").splitlines())
    paths = (row[0] for row in rows if row and not row[0].endswith(".pyc"))
    return sorted(path for path in paths if not path.startswith("..") and ".dist-info/" not in path)


def _top_level(paths: Iterable[str]) -> set[str]:
    modules = {path.partition("/")[0] if "/" in path else path.partition(".")[0] for path in paths}
    return {name for name in modules if name.isidentifier() and not name.startswith("_")}


def _installed(distribution: metadata.Distribution, places: list[Path]) -> bool:
    record = "\n" + (distribution.read_text("RECORD") or "")
    root = Path(str(distribution.locate_file("")))
    return any(place.parent == root and re.search(rf"\n{re.escape(place.name)}[/,]", record) for place in places)


def _is_released(distribution: metadata.Distribution) -> bool:
    """conda's builds keep the address of the folder that they were built in."""
    return distribution.read_text("direct_url.json") is None or "conda" in (distribution.read_text("INSTALLER") or "")


def _required(about: metadata.PackageMetadata) -> list[str]:
    always = (line for line in about.get_all("Requires-Dist") or () if not re.search(r"\bextra\s*==", line))
    return [f"distribution {_normalised(re.split(r'[^\w.-]', line, maxsplit=1)[0])}" for line in always]


def _normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
