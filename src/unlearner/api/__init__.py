"""What the commands do, as functions. The package `unlearner` exports every name imported here."""
# ruff: noqa: F401

from unlearner.api.benchmarking import benchmark
from unlearner.api.finding import Found, filter_by_ledger, find
from unlearner.api.forgetting import audit, forget
from unlearner.api.memories import MemoryResult, forget_memory
from unlearner.api.outputs import Answers, Verification, ask, redact, verify
from unlearner.api.rechecking import Recheck, delete_probes, recheck
from unlearner.pipeline.results import Plan, RequestResult, Result
