"""Memories in torch, for subjects to import. A new one is a subclass of `Memory` or `Recurrent`."""

# ruff: noqa: E402
from troth.libraries import require_libraries

require_libraries("troth.memories", "torch")

from troth.memories.attention import LocalAttention
from troth.memories.base import Memory, Recurrent, State
from troth.memories.decay_bank import DecayBank
from troth.memories.delta_net import DeltaNet, GatedDeltaNet
from troth.memories.gated import GatedRecurrence
from troth.memories.mamba import Mamba
from troth.memories.mamba2 import Mamba2
from troth.memories.titans import Titans
from troth.memories.ttt import TTTLinear

__all__ = [
    "DecayBank", "DeltaNet", "GatedDeltaNet", "GatedRecurrence", "LocalAttention", "Mamba", "Mamba2", "Memory",
    "Recurrent", "State", "TTTLinear", "Titans",
]  # fmt: skip
