"""Measure what a model has lost and kept. No method can import this."""

from unlearner.audit.observation import Observation, all_probes, observe
from unlearner.audit.verdict import FORGET_CHECKS, judge, knows_enough

__all__ = ["FORGET_CHECKS", "Observation", "all_probes", "judge", "knows_enough", "observe"]
