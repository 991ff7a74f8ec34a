"""What a report and a pre-registration say of the model."""

from troth.auditors.history import PlanVersion


def about_model(version: PlanVersion) -> str:
    model, pin = version.plan.model, version.pins.model
    assert model and pin
    said = [f"The model has {pin.parameters:,} parameters."] if pin.parameters else []
    said += [f"It runs in {pin.dtype}, in batches of {pin.batch_size}."] if pin.dtype and pin.batch_size else []
    if any("logprobs" in phase.needs for phase in version.plan.phases.values()):
        choosing = ", ".join(phase.name for phase in version.plan.phases.values() if "logprobs" in phase.needs)
        said.append(f"In {choosing}, its answer is the choice with the greatest log-likelihood.")
    return " ".join(filter(None, [*said, model.description]))
