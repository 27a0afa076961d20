"""The audit: measure what a model has lost and kept. No method can import this."""

from unlearner.evidence.checks import FORGET_CHECKS
from unlearner.evidence.exam import Exam, write_exam
from unlearner.evidence.findings import full_findings, quick_findings
from unlearner.evidence.observation import (
    Answer,
    Observation,
    against_reference,
    all_probes,
    observe,
)
from unlearner.evidence.survey import Survey, survey
from unlearner.evidence.verdict import judge, knows_enough

__all__ = [
    "FORGET_CHECKS",
    "Answer",
    "Exam",
    "Observation",
    "Survey",
    "against_reference",
    "all_probes",
    "full_findings",
    "judge",
    "knows_enough",
    "observe",
    "quick_findings",
    "survey",
    "write_exam",
]
