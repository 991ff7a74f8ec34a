"""A toy plug-in. It leaves a mark when it is imported, if a test asks for one."""

import os
from pathlib import Path

if mark := os.environ.get("TROTH_TOY_MARK"):
    Path(mark).touch()
