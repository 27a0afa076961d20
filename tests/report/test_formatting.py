import pytest

from unlearner.report.formatting import duration, moment, number, percent


@pytest.mark.parametrize(
    ("formatter", "value", "expected"),
    [
        (percent, 0, "0%"),
        (percent, 0.002, "<1%"),
        (percent, 0.998, ">99%"),
        (percent, 1, "100%"),
        (number, 14.216, "14.22"),
        (number, 3.2e30, "3.2e+30"),
        (duration, 4.26, "4.3 s"),
        (duration, 119.7, "2 min 0 s"),
        (duration, 3900, "1 h 5 min"),
        (moment, "2025-03-04T09:30:00Z", "4 March 2025, 09:30 UTC"),
    ],
)
def test_values_read_plainly(formatter, value, expected):
    assert formatter(value) == expected


@pytest.mark.parametrize(
    ("share", "limit", "expected"),
    [(0.1, 0.1, "10%"), (0.104, 0.1, "10.4%"), (0.8996, 0.9, "89.96%"), (0.002, 0, "0.2%")],
)
def test_rounding_never_reaches_the_limit(share, limit, expected):
    assert percent(share, limit) == expected
