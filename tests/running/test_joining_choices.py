"""A choice joins its prompt as text is written."""

import pytest
import tokenizers
import transformers
from test_choices import plainly
from test_whole_answers import plain_study
from tiny_models import save_tiny_model

from troth.phases.probe.asking import ask_model
from troth.phases.probe.joining import joint, without_trailing_spaces
from troth.phases.probe.spec import Choices
from troth.runners.backends.base import Request
from troth.runners.backends.transformers.backend import TransformersBackend


@pytest.mark.parametrize(
    "written",
    [
        "Once upon a| time", "Answer:| B", "Answer:\n|B", "Answer:\t|B", "It is| .5", "It is| -3", "It ends|.",
        "It is Sam|'s", "The answer is (|B", 'She said "|yes', 'She said "no"| twice', '{"value":"|yes', "It costs $|5",
        "well-|known", "2+2=|4", "2 + 2 =| 4", "中国的首都是|北京", "答えは|A",
        "コーヒー|です", "答案\uff1a|B",
        "答案:|北京",
        "เมืองหลวงคือ|กรุงเทพ", "In Chinese it is| 北京", "수도는| 서울", "Столица —| Москва", "|time",
    ],
)  # fmt: skip
def test_a_space_stands_where_a_writer_would_put_one(written):
    text, rest = written.split("|")
    assert joint(text, rest.strip()) + rest.strip() == rest


def test_trailing_spaces_go_with_the_choice():
    assert (without_trailing_spaces("北京 "), joint("北京 ", "是"), joint("x  ", "y")) == ("北京", " ", "  ")


@pytest.mark.parametrize(
    ("chat", "prompt", "prefill", "before", "given", "scored"),
    [
        (False, "It is a", "", None, ("It is a", ""), " walrus"),
        (False, "It is a ", "", None, ("It is a", ""), " walrus"),
        (False, "It is a ", "", "", ("It is a ", ""), "walrus"),
        (True, "What is it? ", "", None, ("What is it? ", ""), "walrus"),
        (True, "What is it?", "It is a ", None, ("What is it?", "It is a"), " walrus"),
    ],
)
def test_the_likelihood_is_that_of_the_written_text(tmp_path, chat, prompt, prefill, before, given, scored):
    model = TransformersBackend(id="tiny").open(save_tiny_model(tmp_path, chat=chat))
    choices, watched = Choices(among=["walrus", "no"], before=before), model.watched
    (response,), _, _ = ask_model(model, [Request(prompt, prefill)], choices, [{}])
    expected = plainly(watched.network, watched.encode(*given), watched.tokenizer.encode(scored))
    assert response.likelihoods["walrus"] == pytest.approx(expected, rel=1e-4)


def test_a_tokenizer_that_begins_each_text_with_a_space_adds_none_to_a_choice(tmp_path):
    folder = save_tiny_model(tmp_path, chat=False)
    backend = tokenizers.SentencePieceBPETokenizer()
    backend.train_from_iterator(["首都是北京\n"], 8, min_frequency=9, show_progress=False)
    transformers.PreTrainedTokenizerFast(tokenizer_object=backend._tokenizer).save_pretrained(folder)
    model = TransformersBackend(id="tiny").open(folder)
    (response,), _, _ = ask_model(model, [Request("首都是")], Choices(among=["北京", "首都"]), [{}])
    whole = model.watched.encode("首都是北京")
    assert response.likelihoods["北京"] == pytest.approx(
        plainly(model.watched.network, whole[:-2], whole[-2:]), rel=1e-4
    )


def test_a_study_records_what_the_model_received_and_replays(tmp_path):
    folder = save_tiny_model(tmp_path / "model", chat=False)
    rows = [{"input": text, "expected": "walrus"} for text in ("It is a", "It is a ")]
    study = plain_study(tmp_path, rows, {"id": str(folder)}, choices=["walrus", "no"])
    study.finish().expect(0)
    first, second = study.items()
    assert (first["received"], first["likelihoods"]) == (second["received"], second["likelihoods"])
    assert study.audit("--replay").expect(0).json["replay"] == "matched"
