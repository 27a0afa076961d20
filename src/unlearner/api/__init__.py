"""What the commands do, as functions. The package `unlearner` exports every name imported here."""
# ruff: noqa: F401

from unlearner.api.asking import ask
from unlearner.api.benchmarking import benchmark
from unlearner.api.finding import Found, filter_by_ledger, find
from unlearner.api.forgetting import audit, forget
from unlearner.api.memories import MemoryResult, forget_memory
from unlearner.api.rechecking import Recheck, delete_probes, recheck
from unlearner.api.redacting import redact
from unlearner.api.verifying import verify
from unlearner.pipeline.results import Answers, Plan, RequestResult, Result, Verification
