"""Plug-ins: units that other packages register through entry points, and the pins that a freeze keeps of them."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from troth.errors import Finding, TrothError, UsageError, WorkerError
from troth.registry import Registry, import_object

# For each group, what checks a unit and wraps its calls.
_GROUPS = {
    "troth.scorers": "troth.runners.plugin_calls:contained_scorer",
    "troth.guards": "troth.runners.plugin_calls:contained_guard",
    "troth.backends": "troth.runners.plugin_calls:contained_backend",
    "troth.importers": "troth.phases.imports.plugin_importer:contained_importer",
}
_NAME = re.compile(r"\w[\w-]*")
_ALWAYS_ON = ("troth.guards", "sealed_answers")
_allowed: ContextVar[frozenset[str] | None] = ContextVar("allowed_plugins", default=None)


class PluginError(WorkerError):
    """A plug-in raised, or gave the wrong thing. `detail` can show a study's data, and `summary` cannot."""

    def __init__(self, summary: str, detail: str = "") -> None:
        super().__init__(Finding("plugin", f"{summary}\n{detail}".rstrip()))
        self.summary, self.detail = summary, detail


@contextmanager
def only_plugins(distributions: Iterable[str]) -> Iterator[None]:
    """Inside, no other plug-in is imported, whatever a record or a contract names."""
    token = _allowed.set(frozenset(distributions))
    try:
        yield
    finally:
        _allowed.reset(token)


def normalised(distribution: str) -> str:
    return re.sub(r"[-_.]+", "-", distribution).lower()


def installed(registry: Registry[Any]) -> list[metadata.EntryPoint]:
    """A distribution whose metadata cannot be read offers nothing, and hides no other."""
    points: dict[str, list[metadata.EntryPoint]] = {}
    for package in metadata.distributions() if registry.entry_points else ():
        with suppress(ValueError, TypeError, OSError):
            if offered := [point for point in package.entry_points if point.group == registry.entry_points]:
                points.setdefault(normalised(package.name), offered)  # the first on the path is the one imported
    found = (point for offered in points.values() for point in offered)
    return [point for point in found if _NAME.fullmatch(point.name) and (point.group, point.name) != _ALWAYS_ON]


def unit_label(registry: Registry[Any], name: str, distribution: str) -> str:
    return f'the {registry.kind} "{name}" of the plug-in {distribution}'


def find_plugin(registry: Registry[Any], name: str) -> tuple[str, str] | None:
    """The method and distribution of the plug-in with this name, if one is installed."""
    offering = sorted({_distribution(point) for point in installed(registry) if point.name == name})
    if len(offering) > 1:
        raise _error(f'{" and ".join(offering)} each offer the {registry.kind} "{name}". Uninstall one.')
    if not offering:
        return None
    return f"{name}/{getattr(load_plugin(registry, name, offering[0]), 'version', 1)}", offering[0]


def entry_point(registry: Registry[Any], name: str, distribution: str) -> metadata.EntryPoint:
    allowed = _allowed.get()
    if allowed is not None and distribution not in allowed:
        raise _error(f'this needs the {registry.kind} "{name}". If you trust its code, add --plugin {distribution}.')
    for point in installed(registry):
        if point.name == name and _distribution(point) == distribution:
            return point
    raise _error(f'the {registry.kind} "{name}" is not installed. Install {distribution}.')


def load_plugin(registry: Registry[Any], name: str, distribution: str) -> Any:
    point, who = entry_point(registry, name, distribution), unit_label(registry, name, distribution)
    contained = import_object(_GROUPS[point.group])
    try:
        return contained(point.load(), who)
    except TrothError as error:
        raise UsageError(*error.findings) from None
    except (Exception, SystemExit) as error:  # whatever the plug-in's own code raises
        raise _error(f"{who} cannot be loaded. {type(error).__name__}: {error}") from None


def plugin_version(distribution: str) -> str:
    return _installed_distribution(distribution).version


def plugin_units(distribution: str) -> dict[str, str]:
    """The code that each of its names stands for."""
    points = _installed_distribution(distribution).entry_points
    return {f"{point.group}:{point.name}": point.value for point in points if point.group in _GROUPS}


def plugin_files(distribution: str) -> dict[str, bytes]:
    """Its files, by their path under site-packages. Nothing is imported to find them."""
    package = _installed_distribution(distribution)
    paths = {
        file.as_posix(): Path(str(file.locate()))
        for file in package.files or ()
        if file.parts[0].removesuffix(".py").isidentifier() and not file.parts[0].startswith("__editable__")
    }
    # An editable install lists none of its code, so the packages that hold its entry points are read as well.
    for top in {point.module.partition(".")[0] for point in package.entry_points if point.group in _GROUPS}:
        spec = find_spec(top)
        if spec and spec.submodule_search_locations:
            for folder in map(Path, spec.submodule_search_locations):
                paths |= {path.relative_to(folder.parent).as_posix(): path for path in folder.rglob("*")}
        elif spec and spec.origin:
            paths[Path(spec.origin).name] = Path(spec.origin)
    return {
        name: path.read_bytes() for name, path in sorted(paths.items()) if "__pycache__" not in name and path.is_file()
    }


def _installed_distribution(name: str) -> metadata.Distribution:
    try:
        package = metadata.distribution(name)
        list(package.entry_points)
    except metadata.PackageNotFoundError:
        raise _error(f"the plan uses the plug-in {name}, which is not installed. Install it.") from None
    except ValueError, TypeError:
        raise _error(f"the entry points of the plug-in {name} cannot be read. Install it again.") from None
    return package


def _distribution(point: metadata.EntryPoint) -> str:
    return normalised(point.dist.name if point.dist else "")


def _error(message: str) -> UsageError:
    return UsageError(Finding("plugin", message))
