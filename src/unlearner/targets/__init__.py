"""Turn what the user wants forgotten into a case."""

from unlearner.targets.by_name import case_from_names
from unlearner.targets.by_records import Wanted, case_from_records
from unlearner.targets.windows import fitted

__all__ = ["Wanted", "case_from_names", "case_from_records", "fitted"]
