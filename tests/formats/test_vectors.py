"""A released method never changes. If one of these fails, restore the method and register the change as a new version.

The expected outputs of the methods that Troth 0.1 had are that release's own.
"""

import json

import pytest
from vector_methods import KINDS, output, stored

from troth import registry
from troth.records.evidence import Observation

# The studies in tests/releases pin these: their audits compute keys, intervals, verdicts and deviations again,
# generate the streams of obligations again, and read every observation. Their replays call the rest.
IN_RELEASED_STUDIES = {
    *("document/1", "plan/1", "cache_key/1", "deviations/1", "seeds_and_items/1", "function/1", "table/1"),
    *("learn/1", "probe/1", "stream/1", "measure/1", "import/1", "signoff/1", "gate/1", "calibrate/1", "obligations/1"),
    *("weights/1", "module/1", "repeats/1", "lesions/1", "stream_answers/1", "transformers/1", "local/1"),
}
# tests/tables/test_released_readers.py has the vectors of the first two, and tests/imports the stored logs of the rest.
IN_OTHER_TESTS = {"csv/1", "jsonl/1", "lm_eval/1", "inspect/1", "table/2", "lm_eval/2", "inspect/2"}
IN_OTHER_TESTS |= {"transformers/2"}  # tests/running holds it to plain transformers, and to its own rules
IN_OTHER_TESTS |= {"stream/2"}  # tests/streams/test_blinding.py
# A record keeps what these gave, and no audit asks them again.
NEVER_COMPUTED_AGAIN = {"experiment/1", "dask/1", "mlflow/1", "mlflow/2"}

VECTORS = [(kind, line, vector) for kind in KINDS for line, vector in enumerate(stored(kind), 1)]


@pytest.mark.parametrize(
    ("kind", "vector"), [pytest.param(kind, v, id=f"{v['method']} {kind}.jsonl:{line}") for kind, line, v in VECTORS]
)
def test_a_method_gives_what_it_always_gave(kind, vector):
    # As text, since Python takes 1, 1.0 and True for the same.
    assert json.dumps(output(kind, vector), indent=1) == json.dumps(vector["expected"], indent=1)


def test_every_registered_method_has_a_vector_and_none_is_withdrawn():
    registries = [value for value in vars(registry).values() if isinstance(value, registry.Registry)]
    methods = {registry.REPORT, *(method for each in registries for method in each.built_in)}
    with_vectors = {vector["method"] for _, _, vector in VECTORS}
    assert methods == with_vectors | IN_RELEASED_STUDIES | IN_OTHER_TESTS | NEVER_COMPUTED_AGAIN


def test_each_guard_has_a_vector_that_passes_and_one_that_fails():
    outcomes = {(vector["method"], bool(vector["expected"]["findings"])) for vector in stored("guards")}
    assert outcomes == {(method, fails) for method in registry.GUARDS.built_in for fails in (False, True)}


def test_every_observation_is_registered_under_its_own_name():
    registered = {method: registry.OBSERVATIONS.load(method) for method in registry.OBSERVATIONS.built_in}
    own = (kind for kind in Observation.__subclasses__() if kind.__module__.startswith("troth."))
    assert {kind.method: kind for kind in own} == registered
