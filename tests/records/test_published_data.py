"""Published data sets, compared with a plain reading of their files."""

import csv
import json
from pathlib import Path

import pytest

from unlearner.data.records import read_records

DATA = Path(__file__).parents[3] / "shared" / "data"

pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="the published data sets are absent")


@pytest.mark.parametrize(
    ("name", "count", "question", "answer"),
    [
        ("tofu/forget10_perturbed.json", 400, "question", lambda row: row["answer"]),
        ("tofu/real_authors.json", 100, "question", lambda row: row["answer"]),
        ("medmcqa/dev.jsonl", 4183, "question", lambda row: row["op" + "abcd"[row["cop"] - 1]]),
        ("mhqa/mhqa.csv", 2475, "question", lambda row: row["correct_option"]),
        ("arc_easy/arc_easy.jsonl", 2376, "query", lambda row: row["choices"][row["gold"]]),
    ],
)
def test_every_row_is_read_correctly(name, count, question, answer):
    with (DATA / name).open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file) if name.endswith(".csv") else map(json.loads, file))
    records = read_records(DATA / name)
    assert len(records) == count
    for record, row in zip(records, rows, strict=True):
        assert record.prompt.split() == row[question].split()
        assert record.completion.lower().split() == answer(row).lower().split()
        assert not record.choices or record.completion in record.choices


def test_the_row_that_contradicts_itself_in_mhqa_is_reported():
    notes = read_records(DATA / "mhqa/mhqa.csv").notes
    assert any("disagrees" in note and "row 98" in note for note in notes)
