"""A table in a Windows code page is read rightly or refused."""

from contextlib import suppress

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
    "Il va à Paris",
    "Ele é alto",
    "Roma è bella",
    "12 µg/m³",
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
def test_a_few_words_in_another_code_page_are_read_or_refused(encoding, text, english_rows):
    try:
        assert read_data(table(text, english_rows).encode(encoding), "x.csv", {}).rows[-1]["input"] == text
    except UsageError as error:
        assert [finding.code for finding in error.findings] == ["data"]


@pytest.mark.parametrize(
    ("encoding", "texts"),
    [
        ("cp932", ["日本の首都はどこですか", "今日は天気がいいですね", "この商品はとても良かったです"]),
        ("gb18030", ["中国的首都是哪里", "今天的天气很好", "这个产品的质量不太好"]),
        ("cp1251", ["Какая столица Франции?", "Сегодня хорошая погода", "Этот товар мне не понравился"]),
        ("cp1250", ["Jaké je hlavní město Itálie?", "Dnes je krásné počasí", "Tento výrobek se mi příliš nelíbí"]),
    ],
)
def test_a_table_in_another_code_page_is_read_and_its_encoding_recorded(encoding, texts):
    data = read_data("\r\n".join(["input;id", *(f"{text};{text}" for text in texts)]).encode(encoding), "x.csv", {})
    assert ([row["input"] for row in data.rows], data.table_format.settings["encoding"]) == (texts, encoding)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_one_accent_at_the_end_of_a_long_file_counts(encoding):
    assert read_data(table("Café", 12_000).encode(encoding), "x.csv", {}).rows[-1]["input"] == "Café"


def test_a_scripts_answers_in_another_code_page_are_not_misread():
    with suppress(OutputError):
        answers, _ = read_answers({"out.txt": "Москва\nПариж\n".encode("cp1251")}, ["a", "b"], None, ())  # noqa: RUF001
        assert answers == ["Москва", "Париж"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_utf8_with_one_line_in_a_code_page_is_refused_by_line(encoding):
    with pytest.raises(UsageError) as caught:
        read_data(table("Café in Zürich", 0).encode(encoding) + "café,no\n".encode("cp1252"), "x.csv", {})
    assert caught.value.findings[0].where == "x.csv:3"
