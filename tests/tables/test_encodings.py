"""Text in a Windows code page is read rightly or refused, and never read as other letters."""

import pytest

from troth.errors import UsageError
from troth.phases.command.output import OutputError, read_answers
from troth.tables.dataset import read_data

WESTERN = [
    "Who wrote Les Misérables?",
    "Größe der Straße",
    "¿Qué año es? Mañana",
    "São João não é",
    "Hvor bor Søren på Ærø?",
    "Hyvää päivää",
    "Perché è così?",
    "“It is 20°C” \u2013 for £3 or €4",
    "l\u2019été à Noël",
    "1½ cups at 45°",
]
OTHERS = [
    ("cp1251", "Какая столица Франции?"),
    ("cp1251", "Да"),
    ("koi8_r", "Привет мир"),
    ("cp866", "Привет"),
    ("gbk", "北京"),
    ("big5", "你好世界"),
    ("shift_jis", "はい"),
    ("euc_jp", "日本の首都"),
    ("euc_kr", "안녕하세요"),
    ("cp1250", "Zażółć gęślą jaźń"),
    ("cp1250", "Győr és Pécs között"),
    ("cp1253", "Καλημέρα"),
    ("cp1254", "Kaç ya\u015f\u0131ndas\u0131n?"),
    ("cp1255", "שלום עולם"),
    ("cp1256", "مرحبا بالعالم"),
    ("cp874", "สวัสดีครับ"),
    ("mac_roman", "Café ouvert à Noël"),
]


def table(text, english_rows):
    return "input,expected\n" + "What is the capital?,Paris\n" * english_rows + f"{text},yes\n"


@pytest.mark.parametrize("english_rows", [0, 500])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
def test_western_text_is_read_and_its_encoding_recorded(encoding, english_rows):
    for text in WESTERN:
        data = read_data(table(text, english_rows).encode(encoding), "x.csv", {})
        assert (data.rows[-1]["input"], data.table_format.settings["encoding"]) == (text, encoding)


@pytest.mark.parametrize("english_rows", [0, 500])
@pytest.mark.parametrize(("encoding", "text"), OTHERS)
def test_another_code_page_is_refused(encoding, text, english_rows):
    with pytest.raises(UsageError) as caught:
        read_data(table(text, english_rows).encode(encoding), "x.csv", {})
    assert [finding.code for finding in caught.value.findings] == ["data"]


def test_a_scripts_answers_in_another_code_page_are_refused():
    with pytest.raises(OutputError):
        read_answers({"out.txt": "Москва\nПариж\n".encode("cp1251")}, ["a", "b"], None, ())  # noqa: RUF001


def test_utf8_with_one_line_in_a_code_page_is_refused_by_line():
    with pytest.raises(UsageError) as caught:
        read_data(table("Café in Zürich", 0).encode() + "café,no\n".encode("cp1252"), "x.csv", {})
    assert caught.value.findings[0].where == "x.csv:3"
