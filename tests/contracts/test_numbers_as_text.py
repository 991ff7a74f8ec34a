"""Where a key holds text, a number's spelling is part of the contract's identity. Elsewhere only its value is."""

import pytest
from studies import Study, troth


@pytest.mark.parametrize(
    ("line", "is_same"),
    [
        ("model: {id: some/model, revision: %s}", False),
        ("vocabulary: [%s]", False),
        ("params: {rate: %s}", True),
        ("replay: {tolerance: %s}", True),
    ],
)
def test_identity_and_diff_follow_what_the_number_means(tmp_path, line, is_same):
    studies = [Study(tmp_path, name) for name in "ab"]
    for study, number in zip(studies, ("1.1", "1.10"), strict=True):
        study.write("contract.yaml", f"{study.read('contract.yaml')}{line % number}\n")
    identities = {study.check().expect(0).json["contract"] for study in studies}
    assert troth("diff", *(study.path for study in studies), "--json").json["same"] == (len(identities) == 1) == is_same


@pytest.mark.parametrize(("frozen", "edited"), [("1.1", "1.10"), ("1.10", "1.1")])
def test_a_respelt_text_is_an_edit_of_the_frozen_contract(study, frozen, edited):
    study.write("contract.yaml", f"{study.read('contract.yaml')}title: {frozen}\nreplay: {{tolerance: 0.5}}\n")
    study.freeze().expect(0)
    study.edit("contract.yaml", "0.5}", "0.50}")
    assert study.audit().json["integrity"] == "ok"
    study.edit("contract.yaml", f"title: {frozen}\n", f"title: {edited}\n")
    assert study.audit().expect(3).codes == {"frozen_contract"}
    assert [change["key"] for change in study.amend().expect(0).json["changes"]] == ["title"]
