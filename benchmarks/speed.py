"""Time unlearner's NPO and RMU against `plain.py`, each as a whole process."""

import argparse
import json
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import processes

ROWS, BATCH, EPOCHS = 64, 8, 3
Rows = list[dict[str, str]]


def matrix_product_rate(bfloat16: bool) -> float:
    """The best of thirty large products, in operations a second."""
    import torch

    left, right = torch.randn(2, 2048, 2048, dtype=torch.bfloat16 if bfloat16 else torch.float32)
    times = []
    for _ in range(30):
        start = time.perf_counter()
        left @ right
        times.append(time.perf_counter() - start)
    return 2 * 2048**3 / min(times)


def npo_operations(model: str, forget: Rows, retain: Rows) -> dict[str, float]:
    """The products with weights that NPO cannot avoid, counting each shared token once an epoch."""
    from unlearner.data.example import Example
    from unlearner.models import open_checkpoint
    from unlearner.models.fast.passes import PrefixTree

    original = open_checkpoint(model)
    head = original.outline.get_output_embeddings().weight.numel()
    body = original.outline.num_parameters(exclude_embeddings=True)

    def forward(pairs: Rows) -> float:
        rows = [original.encoder.encode(Example(p["question"], p["answer"])) for p in pairs]
        tokens = len(PrefixTree([row.inputs for row in rows]).tokens)
        return 2 * (body * tokens + head * sum(len(row.scored) for row in rows))

    reference, training = forward(forget), EPOCHS * (forward(forget) + forward(retain))
    return {"full": reference + 3 * training, "lora": reference + 2 * training}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--data", type=Path, required=True, help="holds tofu/")
    parser.add_argument("--methods", nargs="+", choices=["npo", "rmu"], default=["npo", "rmu"])
    parser.add_argument("--bfloat16", action="store_true", help="compute in it on both sides")
    options = parser.parse_args()
    precision = "--bfloat16" if options.bfloat16 else "--no-bfloat16"
    sets, costs = [], {}
    with TemporaryDirectory() as folder:
        common: list[object] = ["--model", options.model, precision]
        for option, name in (("--records", "forget05.json"), ("--keep-records", "retain90.json")):
            lines = (options.data / "tofu" / name).read_text(encoding="utf-8").splitlines()
            sets.append([json.loads(line) for line in lines[:ROWS]])
            Path(folder, name).write_text(json.dumps(sets[-1]), encoding="utf-8")
            common += [option, Path(folder, name)]
        settings = {"epochs": EPOCHS, "batch_size": BATCH, "lr": 1e-5}
        # The baseline neither validates nor saves as it goes.
        settings |= {"early_stop": "false", "save_every": 1000}
        for method in options.methods:
            job = [*common, "--method", method, "--out"]
            plain = Path(__file__).with_name("plain.py")
            costs[method, "baseline"] = processes.python([plain, *job, Path(folder, method)])
            for tune in ("full", "lora"):
                arguments = [*job, Path(folder, method + tune), "--no-audit", "--device", "cpu"]
                costs[method, tune] = processes.forget(arguments, settings | {"tune": tune})

    rate = matrix_product_rate(options.bfloat16)
    operations = npo_operations(options.model, *sets)
    print(f"This machine multiplies matrices at {rate / 1e9:.0f} GFLOP/s.\n")
    print("| Run | Seconds | Peak GB | Speed | Memory | Share of that rate |\n" + "|---" * 6 + "|")
    for (method, tune), cost in costs.items():
        plain = costs[method, "baseline"]
        needed = operations.get(tune) if method == "npo" else None
        share = f"{needed / cost.seconds / rate:.0%}" if needed else ""
        print(
            f"| {method}, {tune} | {cost.seconds:.0f} | {cost.peak_gb:.2f} "
            f"| {plain.seconds / cost.seconds:.2f}× | {cost.peak_gb / plain.peak_gb:.2f}× "
            f"| {share} |"
        )


if __name__ == "__main__":
    main()
