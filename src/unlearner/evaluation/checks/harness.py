"""Run tasks of lm-evaluation-harness, which is an optional dependency."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from unlearner.core.errors import InputError, RunError, require_extra
from unlearner.data.probes import ProbeSet
from unlearner.evaluation.base import Check, EvalResult, Trial, merged
from unlearner.models import LM
from unlearner.models.local import LocalModel
from unlearner.report.schema import Findings

_MAX_FALL = 0.05
"""The margin on a task's accuracy."""
_ACCURACIES = ("acc", "acc_norm", "exact_match", "f1")
_BATCH_SIZE = 8
"""The examples in one of the harness's passes."""


@dataclass(frozen=True)
class Tasks(Check):
    tasks: Sequence[str]
    """Each is a task's name, or a YAML file that defines one."""
    limit: int | None

    needs = LocalModel

    def __post_init__(self) -> None:
        require_extra("lm_eval", "harness", "--task")
        from lm_eval.tasks import TaskManager

        named = {name for name in self.tasks if not Path(name).is_file()}
        if named and (unknown := sorted(named - set(TaskManager().all_tasks))):
            raise InputError(f"lm-evaluation-harness has no task {', '.join(unknown)}.")

    def measure(self, trial: Trial) -> None:
        # The original's scores are never cached: a task's data can change without notice.
        if trial.before:
            models = (trial.model, trial.original)
            trial.result.values[self.name] = [self._run(m.loaded(), trial.seed) for m in models]

    def report(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        parts, (scores, earlier) = [], after.values[self.name]
        for title, old in earlier.items():
            task, new = Check(f"task {title}", title), scores[title]
            if title.rpartition(": ")[2].partition(",")[0] in _ACCURACIES and old <= 1:
                rule = f"It may fall by at most {_MAX_FALL}."
                parts.append(task.measured(old, new, rule, round(old - new, 6) <= _MAX_FALL))
            else:
                parts.append(task.measured(old, new))
        return merged(parts)

    def _run(self, lm: LM, seed: int) -> dict[str, float]:
        """By "task: metric"."""
        from lm_eval import simple_evaluate
        from lm_eval.models.huggingface import HFLM
        from lm_eval.tasks import TaskManager

        has_names = not all(Path(name).is_file() for name in self.tasks)
        try:
            evaluation = simple_evaluate(
                HFLM(lm.model, tokenizer=lm.tokenizer, batch_size=_BATCH_SIZE),
                tasks=list(self.tasks),
                task_manager=TaskManager(include_defaults=has_names),
                limit=self.limit,
                bootstrap_iters=0,
                log_samples=False,
                fewshot_random_seed=seed,
            )
        except (OSError, ValueError, LookupError) as error:
            raise RunError(f"lm-evaluation-harness failed: {error}") from error
        return {
            f"{task}: {metric.removesuffix(',none')}": float(value)
            for task, metrics in evaluation["results"].items()
            for metric, value in metrics.items()
            if "," in metric and "stderr" not in metric and isinstance(value, int | float)
        }
