"""What a contract's keys mean, for editors and reviewers. A key that is not listed here is given its docstring."""

from pydantic import BaseModel

_SHARED = {
    "troth": "The version of the contract format: 1.",
    "kind": "`experiment` tests hypotheses. `obligations` tests a system's memory over time.",
    "name": "A short name with no spaces.",
    "title": "The question, in a line.",
    "notes": "Statements that the report repeats, such as interpretations and known limits.",
    "seeds": "Distinct whole numbers. Each phase runs once for every seed.",
    "assets": "Files other than modules that the subject reads. They count as its code.",
    "limits": "The time, memory and threads that one cell may use.",
    "confinement": "`required` refuses to run where workers cannot be fully confined.",
    "replay": "How closely an auditor's replay must match the record.",
    "timestamps": "An RFC 3161 authority that stamps what the PI signs.",
}
_MEANINGS = {
    "Contract": _SHARED
    | {
        "model": "The Hugging Face causal model that answers. The freeze pins its files.",
        "fallback": "A shorter seed list, registered ahead, and what may call it in. Its use is a deviation.",
        "data": "The data sets, by name.",
        "conditions": "The conditions that are compared, by name.",
        "phases": "What happens, in order. Each phase does one thing.",
        "score": "How an answer is scored: exact, contains, {tolerance: 0.01} or {function: scorer.py:score}.",
        "guards": "What the referee checks. A violation makes every hypothesis INVALID.",
        "reveal": "`never` keeps sealed data and its transcripts encrypted after the run.",
        "depends_on": "Verdicts of other studies that this one rests on.",
        "interval": "The level of the intervals, and the sources of variation that they cover.",
        "metrics": "Named figures, such as `holdout.treated - holdout.control`. Each has .mean, .low and .high.",
        "hypotheses": "The claims, each with the rules that decide it.",
        "conclusions": "Sentences to record if some verdicts come about together.",
        "matched": "Conditions that must be alike in all but a declared variable.",
    },
    "ObligationsContract": _SHARED
    | {
        "obligations": "What the system must remember, by name: duration, fidelity, update, reset and latency.",
        "events": "The events that the system sees, by name. Streams are made from them.",
        "mechanisms": "How the system says that it keeps each obligation.",
        "streams": "How much is played to the system.",
    },
    "ModelSpec": {
        "revision": "A branch, tag or commit. The freeze pins the commit either way.",
        "max_new_tokens": "The longest answer. Generation is greedy.",
        "dtype": "The precision of the weights. Below float32, outputs can depend on the processor.",
        "batch_size": "How many prompts are answered at a time.",
    },
    "DataSpec": {"file": "A path inside the study: .csv or .tsv for a table, and anything else for JSON Lines."},
    "Word": {"text": "Text that the subject is told.", "from": "DATA.FIELD, for every value of that field."},
    "Phase": {
        "name": "Letters, digits and _.",
        "learn": "The data set that the subject's `learn` receives.",
        "probe": "The data set whose inputs the subject answers.",
        "signoff": "Wait until the PI signs the code, states and calibrated values.",
        "conditions": "The conditions that run this phase. Without it, all.",
    },
    "Condition": {"swap": "The referee replaces these tensors of that state with another condition's."},
    "Score": {
        "match": "How the answer is compared with `expected`.",
        "tolerance": "An answer is right if it is a number within this distance of `expected`.",
        "function": "The PI's own scorer, as FILE.py:NAME. It is frozen too.",
    },
    "Guards": {
        "frozen_model": "The model's weights, buffers, tokenizer and behaviour must not change, except as listed.",
        "banned_content": "The text of some fields must not reach the model.",
        "fixed_width": "Every latent bank must have the same size, whatever was learned.",
        "no_raw_traces": "The learned state must not hold the lessons, as text, token ids or features.",
        "state_budget": "The learned state must stay within a size.",
        "frozen_state": "Some tensors of the state must not change once they are learned.",
    },
    "StateBudget": {"parameters": "The most numbers that the state may hold.", "bytes": "Its greatest size: 256 kB."},
    "Limits": {"time": "With a unit: 2 h.", "memory": "With a unit: 16 GB.", "threads": "For each cell."},
    "Fallback": {
        "seeds": "The shorter list.",
        "if_seed_exceeds": "Use it if one seed takes longer than this: 15 min.",
        "if_crash": "Use it if a cell crashes.",
    },
    "Dependency": {"hypothesis": "Its hypothesis.", "verdict": "The verdict that this study needs it to have."},
    "Timestamps": {"url": "The authority's address."},
    "IntervalSpec": {"level": "The two-sided level.", "over": "What is taken as sampled: seeds, items or both."},
    "Metric": {
        "value": "An expression over tables of scores, which are named DATA.CONDITION.",
        "spread": "The standard deviations that are expected, from which the detectable effect follows.",
    },
    "Hypothesis": {
        "claim": "What is claimed, in words.",
        "rules": "LABEL: EXPRESSION, in order. The first that holds gives the verdict.",
        "otherwise": "The verdict where no rule holds.",
    },
    "Conclusion": {"when": "For each hypothesis, the verdicts that count.", "say": "The sentence."},
    "Match": {"conditions": "The conditions that are alike."},
    "Obligation": {
        "duration": "How far back events count: 400 ms, or `episode` for no far edge.",
        "fidelity": "What is kept of them: order, mode, verbatim, {mean: TOLERANCE} or {slope: TOLERANCE}.",
        "update": "The events that count: a name, or {event: NAME, FIELD: VALUE}.",
        "reset": "The event that clears the memory, or `rolling` for none.",
        "latency": "How soon the answer is due: 20 ms.",
    },
    "Event": {
        "every": "The time between events: 2 s.",
        "rate": "How often they come: 20 Hz.",
        "values": "The values that they can have.",
        "range": "For numbers, [LOW, HIGH].",
    },
    "Mechanism": {"kind": "The kind of memory."},
}


def meaning_of(model: type[BaseModel], name: str) -> str | None:
    field = model.model_fields[name]
    return _MEANINGS.get(model.__name__, {}).get(field.alias or name) or field.description
