"""The ways of forgetting. To add one, subclass `Objective`."""

from unlearner.methods.base import Method, RunConditions, Trained
from unlearner.methods.objective import Objective
from unlearner.training.terms import Batch

__all__ = ["Batch", "Method", "Objective", "RunConditions", "Trained"]
