"""What only a machine with CUDA can show. On one, the other tests of this folder generate on the GPU too."""

import pytest
import torch
from studies import Study

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

ON_THE_GPU = """
def learn(run, rows):
    doubled = torch.ones(1, device="cuda") * 2
    return {"factor": (doubled * run.params["lr"]).cpu().numpy()}
"""


def study_that_learns_on_the_gpu(root, **permissions):
    phases = [{"name": "teach", "learn": "lessons", **permissions}, {"name": "final", "probe": "holdout"}]
    return Study(root, top="import torch", learn=ON_THE_GPU, phases=phases, seeds=[0])


def test_a_phase_that_is_allowed_the_gpu_computes_on_it(tmp_path):
    study = study_that_learns_on_the_gpu(tmp_path, allow=["gpu"])
    assert study.finish().expect(0).json["verdicts"] == {"H1": "ACCEPT"}
    study.audit("--relearn").expect(0)


def test_a_phase_that_is_not_allowed_the_gpu_cannot_reach_it(tmp_path):
    assert "crash" in study_that_learns_on_the_gpu(tmp_path).finish().codes


def test_the_referee_generates_on_the_gpu_and_a_replay_agrees(tmp_path, tiny_model):
    study = Study.on_model(tmp_path, tiny_model)
    study.finish().expect(0)
    assert torch.cuda.get_device_name() in study.read("report/report.md")
    study.audit("--replay").expect(0)
