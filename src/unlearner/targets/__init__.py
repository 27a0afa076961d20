"""Turn what the user wants forgotten into a case."""

from unlearner.targets.by_name import case_from_names

__all__ = ["case_from_names"]
