"""What the commands do, as functions."""

from unlearner.api.asking import ask
from unlearner.api.auditing import audit
from unlearner.api.benchmarking import benchmark
from unlearner.api.forgetting import forget
from unlearner.api.results import Answers, Plan, Result, Verification
from unlearner.api.verifying import verify

__all__ = [
    "Answers",
    "Plan",
    "Result",
    "Verification",
    "ask",
    "audit",
    "benchmark",
    "forget",
    "verify",
]
