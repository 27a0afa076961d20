"""What the commands do, as functions."""

from unlearner.api.asking import ask
from unlearner.api.forgetting import forget
from unlearner.api.results import Answers, Plan, Result

__all__ = ["Answers", "Plan", "Result", "ask", "forget"]
