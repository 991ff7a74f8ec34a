"""Pin the plug-ins that a plan uses, and hold the installed ones to those pins."""

from collections.abc import Collection

from troth.errors import Finding, TrothError
from troth.records.canonical import digest, sha256
from troth.records.entries import Pins, PluginPin


def pin_plugin(distribution: str) -> tuple[PluginPin, dict[str, bytes]]:
    """With the files that the pin covers."""
    from troth.entry_points import plugin_files, plugin_version

    files = plugin_files(distribution)
    digests = {name: sha256(content) for name, content in files.items()}
    return PluginPin(version=plugin_version(distribution), digest=digest(digests)), files


def require_pinned_plugins(
    pins: Pins, error: type[TrothError], only: Collection[str] | None = None
) -> dict[str, dict[str, bytes]]:
    """Call this before any is imported. Gives the files of each."""
    files = {}
    for name, pin in pins.plugins.items():
        if only is None or name in only:
            found, files[name] = pin_plugin(name)
            if found != pin:
                how = "with other files" if found.version == pin.version else f"and {found.version} is installed"
                message = f"the plan pins version {pin.version}, {how}. Install the frozen one, or have the PI amend."
                raise error(Finding("plugin", message, name))
    return files
