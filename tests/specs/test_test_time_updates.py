"""The study of test-time updates, with few rows and little training."""

import re
from pathlib import Path

import pytest
import yaml
from studies import Study

from troth.contracts.compile import parse_contract
from troth.ledger.sources import Folder
from troth.study._shared.draft import read_draft
from troth.study._shared.generate_data import with_rehearsal_data
from troth.study._shared.guard_settings import allowance_of
from troth.study._shared.rehearsal import Rehearsal

SPEC = Path(__file__).parents[2] / "specs/test_time_updates"


def small(root, only=None):
    """The whole study, or one condition of the classifier on one test."""
    text = re.sub(r"count: \d+", "count: 12", (SPEC / "contract.yaml").read_text())
    contract = yaml.safe_load(text.replace("updates: 300", "updates: 3")) | {"seeds": [0]}
    contract["params"] |= {"classifier_steps": 10, "batch": 4}
    phases = {phase["name"]: phase for phase in contract["phases"]}
    phases["noise_dev"]["conditions"] = phases["fog_dev"]["conditions"] = ["source"]
    if only:
        contract["phases"] = [phases["train_classifier"], phases["noise"] | {"conditions": [only]}]
        contract["data"] = {name: contract["data"][name] for name in ("letters", "noise")}
        contract["metrics"] = {"accuracy": f"noise.{only}"}
        contract["hypotheses"] = {"H1": {"claim": "It reads letters.", "rules": [{"ACCEPT": "accuracy > 0.5"}]}}
        contract["for_each"] = contract["matched"] = contract["exploratory"] = None
    study = Study(root, rows={}, **contract)
    for path in SPEC.glob("*.py"):
        study.write(path.name, path.read_bytes())
    return study


def test_it_runs_to_a_passing_audit_with_transitions_and_calibration(tmp_path):
    study = small(tmp_path)
    study.finish().expect(0)
    audited = study.audit().expect(0).json
    assert len(audited["verdicts"]) == 16
    assert not {"INVALID", "BLOCKED"} & set(audited["verdicts"].values())
    means = {name: figure["mean"] for name, figure in audited["metrics"].items()}
    for method in ("noise_tent", "fog_ttt", "fog_ttt_online", "ttrl"):
        shares = [means[f"{method}_{share}"] for share in ("kept", "learned", "degraded", "never_solved")]
        assert sum(shares) == pytest.approx(1)
        assert 0 < means[f"{method}_ece"] < 1
    assert means["noise_entropy_confidence"] > 0


def test_online_ttt_has_a_control_that_differs_in_the_reset_alone():
    plan = parse_contract((SPEC / "contract.yaml").read_bytes()).plan
    assert plan.conditions["ttt_one_step"].params == plan.conditions["ttt_online"].params
    assert allowance_of(plan, "ttt_one_step") == allowance_of(plan, "ttt_online").model_copy(update={"reset_every": 1})


def test_a_rehearsal_takes_each_stand_in_from_the_same_generator():
    draft = with_rehearsal_data(read_draft(Folder(SPEC), open_only=True))
    rehearsal = Rehearsal(draft, [0], print)
    for sealed in ("noise", "fog", "sums"):
        assert rehearsal.data[sealed].digest == draft.data[f"{sealed}_dev"].digest


@pytest.mark.parametrize(
    ("condition", "honest", "cheating", "finding"),
    [
        (
            "tent",
            "torch.optim.Adam(weights,",
            "torch.optim.Adam([*weights, network.letter[2].bias],",
            "the watched module changed: letter.2.bias (Linear).",
        ),
        (
            "ttt",
            "    given = []\n    for image in",
            "    kept = ttt.__dict__.setdefault('momentum', [{} for _ in weights])\n"
            "    optimiser.state.update(zip(weights, kept))\n"
            "    given = []\n    for image in",
            "a new worker adapted encoder.0.0.weight",
        ),
    ],
    ids=["tent touches another weight", "a reset keeps the momentum"],
)
def test_a_method_that_breaks_its_terms_is_invalid(tmp_path, condition, honest, cheating, finding):
    study = small(tmp_path, only=condition)
    study.edit("classifier.py", honest, cheating)
    result = study.finish().expect(4)
    assert result.json["verdicts"] == {"H1": "INVALID"}
    assert finding in result.text
