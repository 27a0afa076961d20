"""How the page writes numbers, times and settings."""

import json
from datetime import UTC, datetime

from pydantic import JsonValue


def percent(fraction: float) -> str:
    """Rounding never turns "a few" into 0% or "nearly all" into 100%."""
    if 0 < fraction < 0.01:
        return "<1%"
    if 0.99 < fraction < 1:
        return ">99%"
    return f"{fraction:.0%}"


def number(value: float) -> str:
    if value and not 0.01 <= abs(value) < 1e6:
        return f"{value:.3g}"
    return f"{value:,.2f}"


def duration(seconds: float) -> str:
    minutes, whole_seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes} min"
    return f"{minutes} min {whole_seconds} s" if minutes else f"{seconds:.1f} s"


def moment(iso_time: str) -> str:
    try:
        parsed = datetime.fromisoformat(iso_time)
    except ValueError:
        return iso_time
    utc = parsed.astimezone(UTC) if parsed.tzinfo else parsed
    return f"{utc.day} {utc:%B %Y, %H:%M} UTC"


def setting(value: JsonValue) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
