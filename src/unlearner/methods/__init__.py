"""The ways of forgetting. To add one, subclass `Objective`."""

from unlearner.methods.base import Method, Trained, Use
from unlearner.methods.objective import Objective
from unlearner.training.batch import Batch

__all__ = ["Batch", "Method", "Objective", "Trained", "Use"]
