"""What the commands do, as functions."""

from unlearner.api.asking import ask
from unlearner.api.auditing import audit
from unlearner.api.benchmarking import benchmark
from unlearner.api.finding import Found, filter_by_ledger, find
from unlearner.api.forgetting import forget
from unlearner.api.rechecking import Recheck, delete_probes, recheck
from unlearner.api.redacting import redact
from unlearner.api.synchronising import MemoryResult, forget_memory
from unlearner.api.verifying import verify
from unlearner.pipeline.results import Answers, Plan, RequestResult, Result, Verification

__all__ = [
    "Answers",
    "Found",
    "MemoryResult",
    "Plan",
    "Recheck",
    "RequestResult",
    "Result",
    "Verification",
    "ask",
    "audit",
    "benchmark",
    "delete_probes",
    "filter_by_ledger",
    "find",
    "forget",
    "forget_memory",
    "recheck",
    "redact",
    "verify",
]
