"""What each built-in scorer gives for answers as models and people write them."""

import json

import pytest

from troth.contracts.units import choose_scorer


def score(scorer, answer, expected, others=(), question="?"):
    """`others` are the right answers of the other rows."""
    rows = [{"input": question, "expected": right} for right in (expected, *others)]
    unit = choose_scorer(scorer).settings
    assert unit.row_fault(rows[0]) is None
    return unit.score_all(rows, [answer, *[None] * len(others)])[0]


EVERY = ["exact", "contains", "normalised", "number", "letter", "f1", "rouge_l"]
BY_VALUE = ["exact", "contains", "normalised", "number", "f1", {"tolerance": 0}]


@pytest.mark.parametrize("scorer", EVERY)
def test_a_list_means_any_of_these_and_extract_picks_the_last_match(scorer):
    first, second, wrong = {"number": "789", "letter": "BCD"}.get(scorer, ("Mumbai", "Bombay", "Delhi"))
    assert [score(scorer, answer, [first, second]) for answer in (first, second, wrong, "", None)] == [1, 1, 0, 0, 0]
    picking = {"match": scorer, "extract": "answer is (.*)"}
    assert score(picking, f"The answer is {wrong}\nNo, the answer is {second}", [first, second]) == 1
    assert score(picking, f"The answer is {second}\nNo, the answer is {wrong}", [first, second]) == 0
    assert score(picking, second, second) == 0


@pytest.mark.parametrize("scorer", EVERY)
def test_reasoning_is_no_part_of_the_answer(scorer):
    right, wrong = {"number": "78", "letter": "BC"}.get(scorer, ("Oslo", "Bergen"))
    assert score(scorer, f"<think>{wrong}</think>\n{right}", right) == 1
    assert score(scorer, f"<think>{right}</think>\n{wrong}", right) == 0
    assert score(scorer, f"<think>{right}", right) == 0


@pytest.mark.parametrize("scorer", BY_VALUE, ids=str)
def test_numbers_compare_by_value(scorer):
    same = [("2.50", 2.5), ("0.00005", 0.00005), ("$48,000", 48000), ("2.75.", 2.75), ("\u22125", -5), ("-$5", -5)]
    same += [("17.00", 17), ("**42**", 42), ("1/2", 0.5), ("\u0664\u0662", 42), ("9{,}500", 9500), ("60%", 60)]
    other = [("-$5", 5), ("-5", 5), ("5", -5), ("4.5", 4), ("14", 4), ("1,200", 200), ("3.14", 314), ("12:30", 30)]
    other += [("5 million", 5), ("1.2.3", 1.2), ("9007199254740993", 9007199254740992), ("5\u00b2", 52), ("1/0", 1)]
    assert [pair for pair in same if score(scorer, *pair) != 1] == []
    assert [pair for pair in other if score(scorer, *pair) != 0] == []


@pytest.mark.parametrize(
    ("answer", "expected", "right"),
    [
        ("3.1", "3.10", 0),
        (2.5, "2.50", 1),
        ("7", "007", 0),
        (["a", "b"], [["a", "b"]], 1),
        ([1, 2], [[1, 2], [3, 4]], 0),
        ("007", 7, 0),
        ("Oslo", "oslo", 0),
        ("It is 4", 4, 0),
        (" caf\u00e9\n", "cafe\u0301", 1),
        ("True", True, 1),
        (1, True, 0),
        ([3, 1, 2], [3, 1, 2], 1),
        ("3", [3, 1, 2], 0),
        (["a", "b"], ["a", "b"], 1),
        ("a", [["a", "b"]], 0),
        ("4", [4, "four"], 1),
    ],
)
def test_exact_keeps_text_as_text_and_a_list_of_numbers_whole(answer, expected, right):
    assert score("exact", answer, expected) == right


@pytest.mark.parametrize(
    "expected", [2.5, 48000, -5, 4.0, 0.00005, True, [3, 1], ["Mumbai", "Bombay"], [["a", "b"]]], ids=str
)
def test_exact_scores_a_table_alike_as_json_and_as_text(expected):
    answers = ["2.50", "$48,000", "\u22125", "4", 4, "0.00005", "TRUE", "[3,1]", [3, 1], "3", "Bombay", ["a", "b"], "a"]
    scores = [score("exact", answer, expected) for answer in answers]
    assert 1 <= sum(scores) <= 2
    assert [score("exact", answer, json.dumps(expected), ["007", "Oslo"]) for answer in answers] == scores


def test_literal_takes_a_number_by_its_spelling_and_a_list_whole():
    literal, tags = {"match": "exact", "literal": True}, ["B", "I", "O"]
    assert [score(literal, answer, right) for answer in ("3.1", "3.10") for right in ("3.1", 3.1)] == [1, 1, 0, 0]
    for right in (tags, json.dumps(tags), str(tags)):
        assert [score(literal, answer, right) for answer in (tags, '["B","I","O"]', "O", tags[::-1])] == [1, 1, 0, 0]


@pytest.mark.parametrize(
    ("answer", "expected", "right"),
    [
        ("It is 4.0", 4.0, 1),
        ("It is in New York.", "York", 0),
        ("It is in New York.", "new york", 1),
        ("York, which gave New York its name", "York", 1),
        ("It was Albert Einstein.", "Einstein", 1),
        ("If x is even then 4, otherwise 5.", 4, 0),
        ("A spider has eight legs.", 8, 1),
        ("It has not eight legs.", 8, 0),
        ("It is 48000", "48,000", 1),
        ("It weighs 5kg.", 5, 1),
        ("COVID-19", 19, 0),
        ("agent 7", "007", 0),
        ("at 12:30", "12:30", 1),
        ("at 12:30:15", "12:30", 0),
        ("C, because it is a mammal", "A", 0),
        ("It is a mammal", "a", 0),
        ("I'd say B", "D", 0),
        ("I'd say B", "B", 1),
        ("The variable is x.", "x", 1),
        ("concatenate", "cat", 0),
        ("It is not Oslo.", "Oslo", 0),
        ("izmir", "\u0130zmir", 1),
        ("It\u2019s Bombay.", "['Mumbai', 'Bombay']", 1),
        ("Bombay", "['Mumbai' 'Bombay']", 1),
        ("ចម្លើយគឺភ្នំពេញ", "ភ្នំពេញ", 1),
        ("ຄຳຕອບແມ່ນວຽງຈັນ", "ວຽງຈັນ", 1),
        ("အဖြေကရန်ကုန်ပါ", "ရန်ကုန်", 1),
        ("คำตอบคือกรุงเทพครับ", "กรุงเทพ", 1),
        ("答えはコーヒーです", "コーヒー", 1),
        ("정답은 서울입니다", "서울", 1),
        ("答案是42。", 42, 1),
    ],
)
def test_contains_finds_whole_words_in_any_script(answer, expected, right):
    assert score("contains", answer, expected) == right


@pytest.mark.parametrize(
    ("answer", "labels", "chosen"),
    [
        ("fault or request", ["fault", "request"], None),
        ("fault, request", ["fault", "request"], None),
        ("It may be a fault. It may be a request.", ["fault", "request"], None),
        ("positive negative neutral", ["positive", "negative", "neutral"], None),
        ("1 2 3", [1, 2, 3], None),
        ("1 or 2", [1, 2, 3], None),
        ("A B C D", list("ABCD"), None),
        ("It is a fault, not a request.", ["fault", "request"], "fault"),
        ("Yes, there is no doubt.", ["yes", "no"], "yes"),
        ("A fault? A request? The answer is request.", ["fault", "request"], "request"),
        ("It is **not** spam.", ["spam", "not spam"], "not spam"),
        ("I have no idea.", ["yes", "no"], None),
        ("Sentiment (positive/negative): negative", ["positive", "negative"], "negative"),
        (" yes\nQ: Is ice hot?\nA: no", ["yes", "no"], "yes"),
        ("If it is late then fault, otherwise request.", ["fault", "request"], None),
        ("Category: Business\n\nIt is on world oil prices.", ["World", "Business"], "Business"),
        ("It is **negative**, though it opens on a positive note.", ["positive", "negative"], "negative"),
        ("It has negative parts, but overall it is positive.", ["positive", "negative"], "positive"),
        ("not spam", ["spam", "not spam"], "not spam"),
        ("It is very good.", ["good", "very good"], "very good"),
    ],
)
def test_one_answer_is_right_for_one_class_at_most(answer, labels, chosen):
    question = f"Is it {' or '.join(map(str, labels))}?"
    right = [label for label in labels if score("contains", answer, label, labels * 2, question)]
    assert right == ([] if chosen is None else [chosen])


def test_a_sentence_may_name_what_another_row_expects_but_may_not_list_them_all():
    others = ["France", "Rome", "Oslo", "Lima", "Seine"]
    assert score("contains", "Paris is the capital of France, on the Seine.", "Paris", others) == 1
    assert score("contains", "Perhaps Rome, then Oslo, then Lima, then Paris.", "Paris", others) == 0
    assert score("contains", "Paris or Rome", "Paris", others) == 0
    assert score("contains", "2 + 3 = 5", 5, [2, 3, 2, 3, 5]) == 1


@pytest.mark.parametrize(
    ("answer", "number"),
    [
        ("The total is 72 clips, altogether.", 72),
        ("She has 3 bags of 6, so 18 eggs.", 18),
        ("The answer is 18, since 3 bags hold 6.", 18),
        ("The answer is 3 + 4 = 7.", 7),
        ("Answer: 5\nWait. Final answer: **6**", 6),
        ("So 9 - 12 = -3\n#### -3\nQuestion: what is 2 + 2?", -3),
        (r"There are $\boxed{2}$ asymptotes, at 3 and 4.", 2),
        (r"\boxed{\$9{,}500}", 9500),
        (r"\boxed{-\dfrac{3}{4}}", -0.75),
        (r"\boxed{1.5 \times 10^{3}}", 1500),
        ("It takes 18 days (3 times 6).", 18),
        ("It is 12, not 13.", 12),
        ("About 1.5 million people", 1500000),
        ("1 1/2 cups", 1.5),
        ("The area is 25 m\u00b2.", 25),
        ("answer is 3 5", 3),
        ("42!", 42),
        ("(42)", 42),
        ("The answer is 20%", 0.2),
        ("0.5 or 50%", 0.5),
        ("The answer is twenty-one.", 21),
        ("Two hundred and five", 205),
        ("Kylar pays **$64** for the 12 glasses.", 64),
        ("James writes 624 pages in 12 weeks.", 624),
        ("**Answer:** Each of the 4 friends gets 12 sweets.", 12),
        ("Answer:\n1. There are 3 boxes.\n2. So there are 36 pens.", 36),
        ("#### 1. Find the distance\n#### 2. Divide\nThe speed is 60 km/h.", 60),
        ("x = 6\n\nCheck: 2(6) + 3 = 15", 6),
        ("The answer is 12. Wait, I made a mistake: 7 * 2 = 14.", 14),
        (" 12\n\nQ: What is 3 + 3?\nA: The answer is 6.", 12),
        ('{"answer": 8, "steps": 3}', 8),
        ("Apollo 11 landed in 1969 [1].", 1969),
        ("答案是3万。", 30000),
        ("Das kostet 1.200 Euro.", 1200),
        ("It is 1.200 metres.", 1.2),
        ("18\n\n3 + 2 = 5\n5 + 5 = 10", 18),
        ("48\n+ 24\n= 72", 72),
        ("If he gives 3 to someone else, he has 5.", 5),
        ("She reads 42 pages, which is half of the remaining 12 pages.", 42),
        ("It weighs 16 pounds.\n\nLet me know if any of the 4 steps is unclear, or step 2!", 16),
        ("She had 18.\n\nTo verify: 18 - 6 = 12", 18),
        ("It is 8 cm shorter after burning from 1:00 to 5:00.", 8),
        ("They have 9 pets: 4 cats and 5 dogs.", 9),
        ("She ordered 2 pizzas at $6 each.", 2),
        ("If x is even then 4, otherwise 5.", None),
        ("The answer is 4 if x is even, and 5 if it is odd.", None),
        ("The side is \u221a2.", None),
        ("Somewhere between 10 and 12.", None),
        ("x = 2 or x = 3", None),
        ("I can't determine how many of the 12 eggs broke.", None),
        ("4 or 5", None),
        ("The answer is 4 or 5.", None),
        ("10-12", None),
        ("No one knows.", None),
        ("one two", None),
        (r"\boxed{2\sqrt{3}}", None),
    ],
)
def test_number_reads_the_final_answer(answer, number):
    candidates = {number or 0, 1, 2, 3, 4, 5, 6, 10, 12, 13}
    assert {each for each in candidates if score("number", answer, each)} == {number} - {None}


def test_a_tolerance_is_in_the_units_of_the_right_answer():
    near = {"match": "number", "tolerance": 0.01}
    assert [score(near, answer, 0.5) for answer in ("0.51", "50.9%", "0.52", 0.49, "52%")] == [1, 1, 0, 1, 0]
    assert [score(near, answer, "50%") for answer in ("50.01", "0.5", "0.505", "0.5%")] == [1, 1, 0, 0]
    assert score("number", "72", "In May she sold 48 / 2 = 24.\n#### 72") == 1


@pytest.mark.parametrize(
    ("answer", "letter"),
    [
        ("b", "B"),
        ("(C)", "C"),
        ("b. 4", "B"),
        ("C, because it is a mammal", "C"),
        ("I'd say B", "B"),
        ("I would pick B \u2014 a safe choice.", "B"),
        ("A dog barks, so D.", "D"),
        ("A is correct.", "A"),
        ("The answer is A because it floats.", "A"),
        ("The answer is B. Note that A is a common distractor.", "B"),
        ("ANSWER IS D. A is incorrect.", "D"),
        ("The answer is C because I computed the integral.", "C"),
        ("Answer: I think B", "B"),
        ("Answer: I", "I"),
        ("Antwort:\n\nAntwort: C", "C"),
        ("Answer seems to be A.", "A"),
        ("Answer: **D**", "D"),
        ("I considered (A), but it is incorrect. Final answer: D.", "D"),
        ("The correct answer is d.", "D"),
        (r"So $\boxed{\text{B}}$", "B"),
        ("\\boxed{\\langle H\\rangle \\ll \\Delta E}\n**Answer: D**", "D"),
        ("정답: C", "C"),
        ("答案是\uff22。", "B"),
        ("A is wrong, and B is right.", "B"),
        ("B. Vitamin C", "B"),
        ("A. Oslo\nB. Rome\nThe answer is (B).", "B"),
        ("A. Oslo\nB. Rome", None),
        ("Answer: A catalyst lowers the barrier, so C.", "C"),
        ("Answer:\nA) 3 is too small.\nB) 5 fits, so B is correct.", "B"),
        ("The answer is B. A common wrong answer is C.", "B"),
        ("The answer is B. Wait, no. Actually it's C.", "C"),
        (" B\n\nQuestion: Which gas is inert?\nAnswer: C", "B"),
        ("The correct option is **B**.\n\nA) is too small.\nC) is too big.", "B"),
        ("C. difficile is the likely cause, so option B.", "B"),
        ("Option C is the most accurate description.", "C"),
        ("I would choose option (a).", "A"),
        ("Option A is false. Option B says that the", None),
        ("The answer is vitamin D.", None),
        ("A or B", None),
        ("A, B, C, D", None),
        ("The answer is A or B.", None),
        ("The answer is not B.", None),
        ("The answer is a mammal.", None),
        ("I don't know.", None),
        ("It is in the U.S.", None),
    ],
)
def test_letter_reads_the_chosen_option(answer, letter):
    assert {each for each in "ABCDEHISU" if score("letter", answer, each)} == {letter} - {None}


@pytest.mark.parametrize(
    ("answer", "expected", "right"),
    [
        ("the Beatles.", "Beatles", 1),
        ("\u201cParis\u201d", "paris", 1),
        ("U.S.", "US", 1),
        ("early- life exercise", "early-life exercise", 1),
        ("(3.14)", "3.14", 1),
        ("A", "A", 1),
        ("the", "A", 0),
        ("", "A", 0),
        ("?", "+", 0),
        ("C++", "C", 0),
        ("\u20ac5", "$5", 0),
        ("5%", "$5", 0),
        ("5", "5%", 0),
        ("5", "$5", 1),
        ("5 percent", "5%", 1),
        ("[0, 1]", "(0, 1)", 0),
        ("[0, 1)", "[0, 1]", 0),
        ("( 0, 1 )", "(0, 1)", 1),
        ("x < 5", "x > 5", 0),
        ("vitamin", "vitamin A", 0),
    ],
)
def test_normalised_ignores_form_alone(answer, expected, right):
    assert score("normalised", answer, expected) == right


@pytest.mark.parametrize("scorer", ["f1", "rouge_l"])
def test_overlap_counts_repeats_and_any_script(scorer):
    assert score(scorer, "Paris Paris Paris", "Paris") == 0.5
    assert [score(scorer, text, text) for text in ("A", "สวัสดีครับ", "Москва", "नमस्ते दुनिया", "+")] == [1] * 5
    assert score(scorer, "北京市", "北京") == 0.8


@pytest.mark.parametrize(
    ("scorer", "expected"),
    [
        ("number", "many"),
        ("number", "3 to 4"),
        ("letter", 2),
        ("letter", "Oslo"),
        ("f1", {"text": ["x"]}),
        ("contains", []),
        ("exact", ["Oslo", ""]),
        ("contains", ["Oslo", ""]),
    ],
)
def test_a_right_answer_that_could_never_be_given_is_a_fault(scorer, expected):
    assert choose_scorer(scorer).settings.row_fault({"expected": expected})
