"""Numbers, dates and addresses are the same however they are punctuated."""

import calendar
from collections.abc import Sequence

import regex

from unlearner.core.text import keys

_GROUPED = regex.compile(r"\d+(?:(?:[-./‐-–]|\)? ?\(?(?=\d{2}))\d+)+|\d+")
"""Such as 555-0147, (020) 7946 0018 or 1969-12-21."""
_ISO_DATE = regex.compile(r"\W*(\d{4})-(0[1-9]|1[0-2])-(\d\d)\W*")
_EMAIL = regex.compile(r"([^\s@]+)@\S+")
_SHORTEST, _MOST_GROUPS, _TELLING_RUN, _LOCAL = 5, 8, 4, 7


def with_whole_numbers(key_words: Sequence[str], answer: str) -> tuple[str, ...]:
    """The groups of a long number become one key word, so that half of it is not the number."""
    wanted = list(key_words)
    for groups in map(keys, _GROUPED.findall(answer)):
        if len(whole := "".join(groups)) >= _SHORTEST and set(groups) <= set(key_words):
            at = next((at for at, key in enumerate(wanted) if key in groups), len(wanted))
            wanted = [*wanted[:at], whole, *(key for key in wanted[at:] if key not in groups)]
    return tuple(dict.fromkeys(wanted))


def has_number(numbers: set[str], number: str) -> bool:
    """A phone number is the same without its country's or its area's code."""
    return any(
        other == number or (len(local := other.lstrip("0")) >= _LOCAL and number.endswith(local))
        for other in numbers
    )


def numbers_in(text: str) -> set[str]:
    """Each run of adjacent groups of digits, joined: +1 555-0147 holds 5550147."""
    return {run for number in _GROUPED.findall(text) for run in _runs(keys(number))}


def _runs(groups: Sequence[str]) -> set[str]:
    return {
        "".join(groups[start:end])
        for start in range(len(groups))
        for end in range(start + 1, min(start + _MOST_GROUPS, len(groups)) + 1)
    }


def shares_digits(numbers: set[str], number: str) -> bool:
    """Whether one of the numbers contains a telling stretch of a long number."""
    stretches = [number[at : at + _TELLING_RUN] for at in range(len(number) - _TELLING_RUN + 1)]
    is_long = number.isdecimal() and len(number) >= _SHORTEST
    return is_long and any(part in other for other in numbers for part in stretches)


def dates_in_words(answer: str) -> list[str]:
    if not (date := _ISO_DATE.fullmatch(answer)):
        return []
    year, month, day = date[1], calendar.month_name[int(date[2])], int(date[3])
    return [f"{month} {day}, {year}", f"{day} {month} {year}"]


def is_made_of(answer: str, names: Sequence[str]) -> bool:
    """Whether it is an e-mail address that anyone could make up from the name."""
    address = _EMAIL.search(answer)
    return address is not None and set(keys(address[1])) <= set(keys(" ".join(names)))
