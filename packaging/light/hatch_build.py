"""Derive `troth-light` from the complete distribution, so that no file list or version range is written twice."""

import tomllib
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.builders.wheel import WheelBuilder
from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging.requirements import Requirement

REPOSITORY = Path(__file__).resolve().parents[2]


class LightMetadata(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        complete = tomllib.loads((REPOSITORY / "pyproject.toml").read_text(encoding="utf-8"))["project"]
        libraries, extras = self.config["without-libraries"], self.config["without-extras"]
        metadata.update({key: complete[key] for key in ("license", "requires-python", "scripts")})
        metadata["dependencies"] = [
            line for line in complete["dependencies"] if Requirement(line).name not in libraries
        ]
        metadata["optional-dependencies"] = {
            extra: lines for extra, lines in complete["optional-dependencies"].items() if extra not in extras
        }


class LightFiles(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        for file in WheelBuilder(str(REPOSITORY)).recurse_included_files():
            build_data["force_include"][file.path] = file.distribution_path
        build_data["extra_metadata"][str(REPOSITORY / "LICENSE")] = "LICENSE"
