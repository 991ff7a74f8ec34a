"""Seed a worker's generators. torch is seeded now if it is loaded, and otherwise as soon as anything imports it."""

import random
import sys
from importlib.machinery import ModuleSpec
from typing import Any

import numpy as np


def seed_all(seed: int, threads: int) -> None:
    random.seed(seed)
    np.random.seed(seed if seed < 2**32 else divmod(seed, 2**32))
    sys.meta_path[:] = [finder for finder in sys.meta_path if not isinstance(finder, _TorchSeeder)]
    seeder = _TorchSeeder(seed, threads)
    if torch := sys.modules.get("torch"):
        seeder.seed_torch(torch)
    else:
        sys.meta_path.insert(0, seeder)


class _TorchSeeder:
    """No reading of the code finds every import: unpickling a tensor makes one."""

    def __init__(self, seed: int, threads: int) -> None:
        self._seed, self._threads = seed, threads

    def seed_torch(self, torch: Any) -> None:
        torch.set_num_threads(self._threads)
        torch.manual_seed(self._seed)

    def find_spec(self, name: str, *where: Any) -> ModuleSpec | None:
        if name != "torch":
            return None
        found = (finder.find_spec(name, *where) for finder in sys.meta_path if finder is not self)
        spec: Any = next(filter(None, found), None)
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_seed(torch: Any) -> None:
                load(torch)
                self.seed_torch(torch)

            spec.loader.exec_module = load_and_seed
        return spec  # type: ignore[no-any-return]
