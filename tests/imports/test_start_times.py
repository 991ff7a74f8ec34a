"""Start times as a spreadsheet writes them again."""

from datetime import UTC, datetime

import pytest

from troth.phases.imports.importers.typed import start_time


@pytest.mark.parametrize(
    "text",
    [
        "14/03/2026 13:05:00",
        "3/14/2026 1:05 PM",
        "14.03.2026 13:05",
        "2026/03/14 14:05:00 +01:00",
        "14 Mar 2026 13:05:00 UTC",
        "March 14, 2026 13:05",
        "46095.545138889",
        "46095,54514",
    ],
)
def test_a_date_with_one_reading_is_read(text):
    assert start_time(text, "UTC") == datetime(2026, 3, 14, 13, 5, tzinfo=UTC).timestamp()


@pytest.mark.parametrize("text", ["03/04/2026 13:05", "14/03/26 13:05", "14/03/2026", "46095", "12.5"])
def test_an_ambiguous_or_partial_date_is_refused(text):
    with pytest.raises(ValueError, match=text):
        start_time(text, "UTC")
