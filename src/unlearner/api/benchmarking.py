"""Run a published benchmark."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from unlearner.core.errors import InputError, require_extra
from unlearner.core.hardware import Hardware
from unlearner.core.progress import Progress
from unlearner.output.ownership import require_own_benchmark
from unlearner.output.workspace import lock_folder
from unlearner.pipeline.config import RunConfig
from unlearner.report.results import Results, write_results
from unlearner.targets.base import Names, as_list

if TYPE_CHECKING:
    from unlearner.models import ModelLike

_OWN_OPTIONS = {
    "rwku": {"target"},
    "harry-potter": {"corpus", "holdout"},
    "tofu": set(),
    "medmcqa": set(),
    "mhqa": set(),
    "toxicity": {"judge", "embedder"},
}
"""For each benchmark, the options that apply only to it."""
_USUAL_TRIALS = 5
"""How many strengths each method tries on tuning data. Each trial is a whole training run."""
_MOST_TRIALS = 50
"""The search bisects, so a larger number is probably a typing mistake."""
_LIBRARIES = {"rwku": ("rouge", "nltk"), "harry-potter": ("rouge_score",), "tofu": ("rouge_score",)}


def benchmark(
    name: str,
    *,
    model: "ModelLike | Any",
    out: str | Path,
    tokenizer: Any = None,
    data: str | Path | None = None,
    methods: Names = (),
    scale: Literal["smoke", "cpu", "paper"] = "cpu",
    tables: Names = (),
    trials: int | None = None,
    targets: Names = (),
    corpus: str | Path | None = None,
    holdout: str | Path | None = None,
    judge: str | Path | None = None,
    embedder: str | None = None,
    encoding: str | None = None,
    seed: int = 0,
    device: str | None = None,
    hardware: Hardware | None = None,
    progress: Progress | None = None,
) -> Results:
    """Run a published benchmark, and write results.json and results.html to `out`.

    If `out` contains an interrupted run, its finished cells are not computed again.

    Args:
        name: rwku, harry-potter, tofu, medmcqa, mhqa or toxicity.
        model: The model to start from, as in `forget`.
        out: The output folder.
        tokenizer: The tokenizer of a loaded model.
        data: A local copy of the benchmark's data, so that nothing is downloaded.
        methods: Run only these methods.
        scale: "smoke" takes minutes, "cpu" takes hours, and "paper" is the published protocol.
        tables: Compute only these tables.
        trials: How many strengths each method tries on tuning data, at the scale "cpu".
        targets: For rwku, the people to forget.
        corpus: For harry-potter, the books.
        holdout: For harry-potter, text like the corpus that the model never learnt.
        judge: For toxicity, a text classifier or a labelled file.
        embedder: For toxicity, the sentence model of a fitted judge.
        encoding: The encoding of text files. It is detected by default.
        seed: Fixes the random choices.
        device: Where the model runs.
        hardware: The options for memory and precision.
        progress: Receives progress and warnings.
    """
    name = name.strip().lower().replace("_", "-")
    targets, tables = as_list(targets), _listed(tables)
    own: dict[str, Any] = {"holdout": holdout, "judge": judge, "embedder": embedder}
    given = own | {"target": targets, "corpus": corpus}
    if name not in _OWN_OPTIONS:
        raise InputError(f"There is no benchmark {name!r}. Choose from: {', '.join(_OWN_OPTIONS)}.")
    if scale not in ("smoke", "cpu", "paper"):
        raise InputError(f"The scale is smoke, cpu or paper, not {scale!r}.")
    if trials and scale != "cpu":
        raise InputError("--trials goes with --scale cpu. The others have no tuning data.")
    if trials is not None and not 0 <= trials <= _MOST_TRIALS:
        raise InputError(f"--trials is from 0 to {_MOST_TRIALS}, not {trials}.")
    if trials is None:
        trials = _USUAL_TRIALS if scale == "cpu" else 0
    if misplaced := set(filter(given.get, given)) - _OWN_OPTIONS[name]:
        raise InputError(f"--{min(misplaced)} does not apply to {name}.")
    if holdout and corpus is None:
        raise InputError("--holdout goes with --corpus.")
    config = RunConfig(
        command="bench", out=out, seed=seed, names=targets, records=corpus, encoding=encoding, **own
    )
    folder, data_folder = config.workspace.out, None if data is None else Path(data).expanduser()
    if data_folder and not data_folder.is_dir():
        raise InputError(f"--data {data} is not a folder.")
    require_own_benchmark(folder)
    for module in _LIBRARIES.get(name, ()):
        require_extra(module, "bench", f"The benchmark {name}")

    # Importing torch takes seconds, so the mistakes above are reported first.
    from unlearner.bench import BENCHMARKS
    from unlearner.bench.runner import Bench
    from unlearner.bench.sources import Sources
    from unlearner.models import open_checkpoint
    from unlearner.pipeline.failures import failures_explained
    from unlearner.pipeline.reporting import now, versions

    model = model if tokenizer is None else (model, tokenizer)
    start = open_checkpoint(model, device, hardware=hardware)
    if start.ranks.count > 1 or start.hardware.four_bit:
        raise InputError("`bench` runs in one process, on weights that are not quantised.")
    config.workspace.require_apart(start.folders)
    suite, sources, progress = BENCHMARKS[name], Sources(data_folder), progress or Progress()
    bench = Bench(start, suite.kind, scale, config, sources, _listed(methods), progress, trials)
    chosen = suite(bench)
    bench.check(chosen.arms)
    if unknown := set(tables) - set(chosen.tables):
        known = ", ".join(chosen.tables)
        raise InputError(f"At this scale {name} has no table {min(unknown)!r}, only {known}.")
    results = Results(
        benchmark=name,
        scale=scale,
        model=start.name,
        revision=start.source.revision if start.source else None,
        seed=seed,
        created=now(),
        versions=versions(),
        tables=[],
        rows=[],
    )
    consequence = "the results were not written. Finished cells are kept"
    with failures_explained(consequence), lock_folder(bench.folder, folder):
        for wanted in tables or chosen.tables:
            made, rows = chosen.tables[wanted]()
            results.tables.append(made)
            results.rows.extend(rows)
        # The result files may have been edited while the cells ran.
        require_own_benchmark(folder, only_results=True)
        write_results(results, folder)
    return results


def _listed(given: Names) -> list[str]:
    parts = map(str.strip, ",".join(as_list(given)).split(","))
    names = (p if p.endswith(".py") else p.lower().replace("_", "-") for p in parts if p)
    return list(dict.fromkeys(names))
