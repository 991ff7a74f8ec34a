"""Studies that import, built from the examples in docs/imports.md."""

import re
from datetime import UTC, datetime
from pathlib import Path
from unittest.mock import patch

import yaml
from studies import Study

MANUAL = (Path(__file__).parents[2] / "docs/imports.md").read_text(encoding="utf-8")
CONTRACT, MLFLOW, LM_EVAL, INSPECT = map(yaml.safe_load, re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL))
# The manual's runs are moved to a day between the freeze and now.
RESULTS = re.findall(r"```csv\n(.*?)```", MANUAL, re.DOTALL)[0].replace("2030-", "2020-")
FROZEN_AT = datetime(2020, 3, 1, 8, tzinfo=UTC)


def importing(root, terms=(), rows=(), **contract):
    """The manual's first study, with no subject. `terms` replace keys of its import."""
    spec = {key: value for key, value in (CONTRACT["phases"][0]["import"] | dict(terms)).items() if value is not None}
    defaults = CONTRACT | {"data": None, "phases": [{"name": "final", "import": spec}]}
    study = Study(root, rows=dict(rows), **(defaults | contract))
    (study.path / "subject.py").unlink()
    return study


def frozen(study):
    with patch("troth.ledger.writer.datetime") as clock:
        clock.now.return_value = FROZEN_AT
        study.freeze().expect(0)
    return study


def fates(result):
    return [run["fate"] for run in result.json["imports"]["final"]["runs"]]


def gain(result):
    return result.json["metrics"]["gain"]["mean"]
