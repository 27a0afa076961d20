"""Turn what the user wants forgotten into a case."""

from unlearner.targets.by_examples import case_from_examples
from unlearner.targets.by_name import case_from_names
from unlearner.targets.by_records import Wanted, case_from_records
from unlearner.targets.record_probes import case_for_audit, with_questions
from unlearner.targets.windows import fitted

__all__ = [
    "Wanted",
    "case_for_audit",
    "case_from_examples",
    "case_from_names",
    "case_from_records",
    "fitted",
    "with_questions",
]
