import subprocess
import sys

import numpy as np
import pytest
import torch

from troth import grpo


def test_advantages_are_standardised_within_each_group():
    root = 3**0.5  # 1, 0, 0, 0 has a mean of 1/4 and a deviation of √3/4
    expected = [[root, -1 / root, -1 / root, -1 / root], [-1, -1, 1, 1], [0, 0, 0, 0]]
    assert grpo.advantages([[1, 0, 0, 0], [10, 10, 30, 30], [7, 7, 7, 7]]) == pytest.approx(np.array(expected))
    assert grpo.advantages([True, False]).tolist() == [1, -1]


@pytest.mark.parametrize(
    "rewards",
    [[0.1] * 3, [0, 0], [0.1 + 0.2, 0.3], [0.1 + 0.2 - 0.3, 0], np.float32([1000, 1000.0001]), np.float32([1 / 3] * 7)],
)
def test_rounding_is_no_advantage(rewards):
    assert not grpo.advantages(rewards).any()


@pytest.mark.parametrize("rewards", [[0, 1e-9], [1e9, 1e9 + 1], np.float32([0.5, 0.5001])])
def test_a_small_real_difference_counts_in_full(rewards):
    assert grpo.advantages(rewards) == pytest.approx([-1, 1])


@pytest.mark.parametrize(("rewards", "cause"), [(1, "2 rollouts"), ([[1], [0]], "2 rollouts"), ([0, np.nan], "finite")])
def test_rewards_that_make_no_group_are_refused(rewards, cause):
    with pytest.raises(ValueError, match=cause):
        grpo.advantages(rewards)


def test_the_loss_favours_the_better_rollout_and_leaves_rewards_alone():
    log_probabilities = torch.zeros(2, 2, requires_grad=True)
    rewards = torch.tensor([[1.0, 0.0], [5.0, 5.0]], requires_grad=True)
    grpo.loss(log_probabilities, rewards).backward()
    assert log_probabilities.grad.tolist() == [[-0.25, 0.25], [0, 0]]
    assert rewards.grad is None
    with pytest.raises(ValueError, match="shapes"):
        grpo.loss(log_probabilities, rewards[0])


def test_numpy_rewards_need_no_torch():
    code = "import sys; from troth import grpo; grpo.weights([0, 1]); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
