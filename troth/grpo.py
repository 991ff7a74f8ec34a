"""Group relative policy optimisation (GRPO), for subjects to import.

A group is the rollouts of one episode, and lies along the last axis of `rewards`. Each batch of rollouts serves one
update, so the ratio of new to old probabilities is 1 and needs no clipping. There is no penalty towards a reference
policy. Nothing here imports torch.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy from torch import Tensor

ROUNDING_STEPS = 8


def advantages(rewards: ArrayLike) -> NDArray[np.float64]:
    """(r - mean) / std within each group, where std divides by the group's size; 0 where a group's rewards are equal.

    Dividing by std would make rounding as loud as a real difference. So rewards count as equal when they are within a
    few steps of their type's precision, taken at the largest of them or at 1, whichever is more.
    """
    given = np.asarray(rewards)
    if given.ndim == 0 or given.shape[-1] < 2:
        raise ValueError(f"rewards have the shape {given.shape}, but their last axis must hold 2 rollouts or more")
    if not np.isfinite(given).all():
        raise ValueError("rewards must be finite numbers, but one is NaN or infinite")
    exact = given.astype(np.float64)
    precision = np.finfo(given.dtype if given.dtype.kind == "f" else np.float64).eps
    rounding = ROUNDING_STEPS * precision * np.abs(exact).max(-1, keepdims=True, initial=1)
    differ = np.ptp(exact, axis=-1, keepdims=True) > rounding
    centred = exact - exact.mean(-1, keepdims=True)
    scaled: NDArray[np.float64] = centred / np.where(differ, exact.std(-1, keepdims=True), np.inf)
    return scaled


def weights(rewards: ArrayLike) -> NDArray[np.float64]:
    """What each rollout's log probability counts for in the objective: its advantage, averaged over all rollouts.

    Without autograd, ascend the sum of these times the gradients of the rollouts' log probabilities.
    """
    advantage = advantages(rewards)
    return advantage / advantage.size


def loss(log_probabilities: Tensor, rewards: Tensor) -> Tensor:
    """What a torch optimiser should minimise, given each rollout's log probability. No gradient reaches the rewards."""
    if log_probabilities.shape != rewards.shape:
        shapes = f"{tuple(log_probabilities.shape)} and {tuple(rewards.shape)}"
        raise ValueError(f"each rollout needs one log probability and one reward, but their shapes are {shapes}")
    return -(log_probabilities.new_tensor(weights(rewards.numpy(force=True))) * log_probabilities).sum()
