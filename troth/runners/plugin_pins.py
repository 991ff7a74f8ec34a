"""Pin the plug-ins that a plan uses, and hold the installed ones to those pins."""

from collections.abc import Collection

from troth.errors import Finding, UsageError
from troth.records.canonical import digest, sha256
from troth.records.entries import PackagePin, Pins
lazy from troth.entry_points import plugin_files, plugin_units, plugin_version


def pin_plugin(distribution: str) -> tuple[PackagePin, dict[str, bytes]]:
    """With the files that the pin covers."""
    version, files = plugin_version(distribution), plugin_files(distribution)
    digests = {name: sha256(content) for name, content in files.items()}
    # Other entry points run other code from the same files. The version is there so that an amendment shows a new one.
    covered = {"files": digests, "entry_points": plugin_units(distribution), "version": version}
    return PackagePin(version=version, digest=digest(covered)), files


def require_pinned_plugins(pins: Pins, only: Collection[str] | None = None) -> dict[str, dict[str, bytes]]:
    """Call this before any is imported. Gives the files of each.

    Another build is a fault of this machine and not of the record, so it is no IntegrityError.
    """
    files = {}
    for name, pin in pins.plugins.items():
        if only is None or name in only:
            found, files[name] = pin_plugin(name)
            if found != pin:
                here = "another build of it" if found.version == pin.version else found.version
                message = f"the plan pins version {pin.version} of this plug-in, and {here} is installed."
                raise UsageError(Finding("plugin", f"{message} Install the pinned one, or have the PI amend.", name))
    return files
