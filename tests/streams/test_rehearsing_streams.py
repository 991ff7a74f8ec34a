from studies import DATA, Study

import troth

SUBJECT = """
def blank(run, state): return {"last": np.zeros(1)}
def carry(run, state, carried, events): return carried
def answer(run, state, carried, queries): return [0] * len(queries)
"""


def test_lessons_that_are_no_streams_do_not_stand_in_for_streams(tmp_path):
    holdout = [{"input": {"events": [n], "query": "last"}, "expected": n} for n in range(20)]
    phases = [{"name": "teach", "learn": "lessons"}, {"name": "final", "probe": "holdout", "stream": True}]
    study = Study(tmp_path, rows=DATA | {"holdout": holdout}, probe=SUBJECT, phases=phases)
    assert "no open data can stand in for holdout" in " ".join(troth.rehearse(study.path).notes)
