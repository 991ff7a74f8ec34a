"""A tensor's digest is that of its values, however they lie in memory."""

import pytest
import torch

from troth.runners.backends.torch_watch.digests import checksum, digest_tensor

VIEWS = {
    "one_of_a_column": torch.arange(4.0)[None][:, 1],
    "one_expanded": torch.tensor(1.0).expand(1),
    "empty_with_gaps": torch.zeros(4)[::2][:0],
    "conjugate": torch.tensor([1 + 2j, 3j]).conj(),
    "negated": torch.tensor([1 + 2j]).conj().imag,
}


@pytest.mark.parametrize("name", VIEWS)
@pytest.mark.parametrize("summary", [digest_tensor, checksum])
def test_a_view_has_the_digest_of_its_copy(summary, name):
    view = VIEWS[name]
    assert summary(view) == summary(torch.tensor(view.tolist(), dtype=view.dtype)) is not None
