"""How the page writes numbers, times and settings."""

import json
import math
from datetime import UTC, datetime

from pydantic import JsonValue

_MAX_DECIMALS = 7
"""Of a percentage. The audit takes a smaller difference for floating-point error."""


def percent(fraction: float, limit: float | None = None) -> str:
    """A percentage that rounding moves neither to 0% or 100%, nor onto or across a limit.

    Args:
        fraction: The share, from 0 to 1.
        limit: The share that it is judged against. Decimals are added to tell the two apart.
    """
    if 0 < fraction < 0.01 and (limit is None or limit >= 0.01):
        return "<1%"
    if 0.99 < fraction < 1 and (limit is None or limit <= 0.99):
        return ">99%"
    if limit is None:
        return f"{fraction:.0%}"

    def side(percentage: float) -> float:
        difference = percentage - 100 * limit
        return 0 if abs(difference) <= 10**-_MAX_DECIMALS else math.copysign(1, difference)

    for decimals in range(_MAX_DECIMALS + 1):
        text = f"{100 * fraction:.{decimals}f}"
        if side(float(text)) == side(100 * fraction):
            break
    return f"{text}%"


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
