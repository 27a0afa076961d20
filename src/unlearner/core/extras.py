"""Check that the packages of an optional feature are installed."""

from importlib.util import find_spec

from unlearner.core.errors import InputError


def require_extra(module: str, extra: str, feature: str) -> None:
    if not find_spec(module):
        raise InputError(
            f"{feature} needs an extra: pip install '.[{extra}]', in unlearner's folder."
        )
