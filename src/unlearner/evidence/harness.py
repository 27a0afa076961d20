"""Run tasks of lm-evaluation-harness, which is an extra."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from unlearner.data.errors import InputError, RunError
from unlearner.model import LM
from unlearner.report.schema import Measure

_MOST_FALL = 0.05
_ACCURACIES = ("acc", "acc_norm", "exact_match", "f1")
_BATCH = 8


@dataclass(frozen=True)
class Tasks:
    """Each is a task's name, or a YAML file that defines one."""

    names: Sequence[str]
    limit: int | None

    def check(self) -> None:
        if not self.names:
            return
        if not find_spec("lm_eval"):
            raise InputError("--task needs an extra: pip install 'unlearner[harness]'.")
        from lm_eval.tasks import TaskManager

        named = {name for name in self.names if not Path(name).is_file()}
        if named and (unknown := sorted(named - set(TaskManager().all_tasks))):
            raise InputError(f"lm-evaluation-harness has no task {', '.join(unknown)}.")

    def run(self, lm: LM, seed: int) -> dict[str, float]:
        """By "task: metric"."""
        from lm_eval import simple_evaluate
        from lm_eval.models.huggingface import HFLM
        from lm_eval.tasks import TaskManager

        has_names = not all(Path(name).is_file() for name in self.names)
        try:
            found = simple_evaluate(
                HFLM(lm.model, tokenizer=lm.tokenizer, batch_size=_BATCH),
                tasks=list(self.names),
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
            for task, metrics in found["results"].items()
            for metric, value in metrics.items()
            if "," in metric and "stderr" not in metric and isinstance(value, int | float)
        }


def task_measures(before: dict[str, float], after: dict[str, float]) -> list[Measure]:
    found = []
    for title, old in before.items():
        is_accuracy = title.rpartition(": ")[2].partition(",")[0] in _ACCURACIES and old <= 1
        found.append(
            Measure(
                name=f"task {title}",
                title=title,
                before=old,
                after=after[title],
                rule=f"It may fall by at most {_MOST_FALL}."
                if is_accuracy
                else "It does not decide the verdict.",
                passed=round(old - after[title], 6) <= _MOST_FALL if is_accuracy else None,
            )
        )
    return found
