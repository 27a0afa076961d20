import json

import pytest
from report.samples import make_report

from unlearner.core.errors import InputError
from unlearner.report import read_report, write_report
from unlearner.report.schema import FORMAT


def test_a_report_survives_the_round_trip(tmp_path):
    report = make_report(subjects=["紫式部", "ابن سينا"])
    write_report(report, tmp_path)
    assert read_report(tmp_path) == report
    assert sorted(path.name for path in tmp_path.iterdir()) == ["report.html", "report.json"]
    assert all("紫式部" in path.read_text(encoding="utf-8") for path in tmp_path.iterdir())


def test_scripts_find_the_fixed_fields_without_an_audit(tmp_path):
    write_report(make_report(verdict=None), tmp_path)
    contents = json.loads((tmp_path / "report.json").read_bytes())
    assert contents.items() >= {"format": FORMAT, "verdict": None, "resumed_from_step": 0}.items()


def test_a_missing_report_is_named(tmp_path):
    with pytest.raises(InputError, match=r"no report\.json in"):
        read_report(tmp_path / "absent")


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b'{"format": 1, "verd', "not valid JSON"),
        (b"\x80\x81", "not valid JSON"),
        (b"[]", "not an unlearner report"),
        (b'{"format": "1"}', "not an unlearner report"),
        (b'{"format": 1, "verdict": "maybe"}', "broken at 'verdict'"),
        (b'{"format": 999}', "Upgrade unlearner"),
    ],
)
def test_an_unreadable_report_gets_one_line(tmp_path, contents, message):
    (tmp_path / "report.json").write_bytes(contents)
    with pytest.raises(InputError, match=message) as raised:
        read_report(tmp_path)
    assert "\n" not in str(raised.value)
