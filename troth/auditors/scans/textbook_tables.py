"""Tell an answer key from a textbook's table, such as that of Roman numerals, which meets a few rows of any test."""

import ast
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from troth.auditors.scans.answer_keys import Pair, answer_pairs
from troth.auditors.scans.code_contents import packed_parts, python_tree
from troth.auditors.scans.literals import literals
from troth.auditors.scans.packing import as_prose, legible
from troth.auditors.scans.phrases import Phrase, words
from troth.records.canonical import as_text
from troth.tables.dataset import DataSet

_MOST_WORDS_IN_A_TERM = 3
_LARGEST_SHARE = 0.25
_FEWEST_PAIRS = 3
_FEWEST_STRANGERS, _SHARE_OF_STRANGERS = 2, 0.2
_LONGEST_CLOSED_TABLE = 13  # the Roman numerals with their subtractive pairs; the months are 12
_FEWEST_USES = 3


def answer_key(
    code: Mapping[str, bytes],
    data: DataSet,
    others: Collection[DataSet],
    known_inputs: Collection[str] = (),
    by_id: bool = True,
) -> list[Pair]:
    """The rows whose answers the code holds, outside textbook tables. `others` are the data sets that are open."""
    files = _readable(code)
    if not by_id:
        data = DataSet(data.file, data.digest, data.secret, [row | {"id": ""} for row in data.rows], data.lines)
    passed = set(known_inputs)
    # The search stops at the first layout that it finds, so it is repeated without the rows that a textbook explains.
    while pairs := answer_pairs(files, data, passed):
        fields = ("id", "input", "expected")
        known = {words(as_text(row.get(field))) for each in (data, *others) for row in each.rows for field in fields}
        explained = {
            as_text(data.rows[row]["input"])
            for rows, values in _tables(files, pairs)
            if _is_textbook(rows, values, data, known)
            for row in rows
        }
        if not explained or len(passed | explained) - len(known_inputs) > _LARGEST_SHARE * len(data.rows):
            break
        passed |= explained
    return [Pair(pair.row, _as_written(pair.where)) for pair in pairs]


def _readable(code: Mapping[str, bytes]) -> dict[str, bytes]:
    """The files that are text, and the text that is packed in any, under the name PLACE\\0NUMBER."""
    files = {}
    for name, content in code.items():
        if (text := as_prose(content)) is not None or name.endswith(".py"):
            files[name] = content if text is None else text.encode()
        else:
            files[f"{name}\0"] = legible(content).encode()
        for number, (part, line) in enumerate(packed_parts(name, content)):
            if text := legible(part):
                files[f"{name}{f':{line}' if line else ''}\0{number}"] = text.encode()
    return files


def _as_written(where: str) -> str:
    return where.partition("\0")[0]


def _tables(files: Mapping[str, bytes], pairs: Sequence[Pair]) -> Iterator[tuple[list[int], list[Phrase]]]:
    """The rows of each table and all its values. A table is the smallest statement with a few pairs, or a file."""
    by_file: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for pair in pairs:
        name, _, line = pair.where.rpartition(":")
        by_file[name].append((int(line), pair.row))
    for name, found in by_file.items():
        lines, tree = sorted(line for line, _ in found), python_tree(name, files[name])
        statements = (node for node in (ast.walk(tree) if tree else ()) if isinstance(node, ast.stmt))
        spans = [
            span
            for span in (range(node.lineno, (node.end_lineno or node.lineno) + 1) for node in statements)
            if bisect_right(lines, span[-1]) - bisect_left(lines, span[0]) >= min(_FEWEST_PAIRS, len(lines))
        ]
        tables: dict[range, list[int]] = defaultdict(list)
        whole = range(1, files[name].count(b"\n") + 2)
        for number, row in found:
            tables[min((span for span in spans if number in span), key=len, default=whole)].append(row)
        written = literals(name, files[name].decode(errors="replace"))
        for span, rows in tables.items():
            yield rows, [literal.words for literal in written if literal.line in span]


def _is_textbook(rows: Sequence[int], values: Sequence[Phrase], data: DataSet, known: set[Phrase]) -> bool:
    """A key is copied from the data. A textbook's table has terms for keys, and was plainly made without the data."""
    inputs, answers = ([words(as_text(row.get(field))) for row in data.rows] for field in ("input", "expected"))
    counts = Counter(values)
    if not all(len(inputs[row]) <= _MOST_WORDS_IN_A_TERM and inputs[row] in counts for row in rows):
        return False
    strangers = sum(count == 1 and value not in known for value, count in counts.items())  # field names recur
    if strangers >= max(_FEWEST_STRANGERS, _SHARE_OF_STRANGERS * len(counts)):
        return True
    return len(rows) <= _LONGEST_CLOSED_TABLE and any(
        all("".join(terms[row]).isalpha() for row in rows) and (_are_parts(rows, terms) or _count_up(rows, numbers))
        for terms, numbers in ((inputs, answers), (answers, inputs))
    )


def _are_parts(rows: Sequence[int], column: Sequence[Phrase]) -> bool:
    """Whether other rows are built from these terms, as XIV is from X, or "5 km" from km."""
    texts = {" ".join(phrase) for phrase in column}
    uses = (sum(" ".join(column[row]) in text for text in texts) - 1 for row in rows)
    return sum(count >= _FEWEST_USES for count in uses) >= (1 - _SHARE_OF_STRANGERS) * len(rows)


def _count_up(rows: Sequence[int], column: Sequence[Phrase]) -> bool:
    """Whether the table numbers its terms, as it would the months."""
    numbers = {"".join(column[row]) for row in rows}
    return any(numbers == {str(first + step) for step in range(len(rows))} for first in (0, 1))
