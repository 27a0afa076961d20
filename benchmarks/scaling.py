"""How time and memory grow with the number of records, on a small random model.

The model is small so that everything else, which is what could grow too fast, shows.
"""

import argparse
import json
from multiprocessing import Process
from pathlib import Path
from tempfile import TemporaryDirectory

import processes

Rows = list[dict[str, str]]


def write_model(rows: Rows, folder: Path) -> None:
    from tokenizers import ByteLevelBPETokenizer
    from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

    core = ByteLevelBPETokenizer()
    texts = (f"{row['question']} {row['answer']}" for row in rows)
    core.train_from_iterator(texts, vocab_size=2048, special_tokens=["<end>"], show_progress=False)
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=core._tokenizer, eos_token="<end>")
    tokenizer.save_pretrained(folder)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 2}
    config = LlamaConfig(vocab_size=2048, num_hidden_layers=2, eos_token_id=0, **sizes)
    LlamaForCausalLM(config).save_pretrained(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds tofu/")
    parser.add_argument("--methods", nargs="+", default=["npo", "default"])
    parser.add_argument("--sizes", type=int, nargs="+", default=[1_000, 10_000])
    options = parser.parse_args()
    lines = (options.data / "tofu" / "retain90.json").read_text(encoding="utf-8").splitlines()
    rows = [json.loads(line) for line in lines]

    def numbered(start: int, count: int) -> str:
        chosen = ((n, rows[n % len(rows)]) for n in range(start, start + count))
        return json.dumps([row | {"question": f"{n}: {row['question']}"} for n, row in chosen])

    print("| Method | Records | Seconds | Peak GB |\n" + "|---" * 4 + "|")
    with TemporaryDirectory() as name:
        folder = Path(name)
        # In another process, so that this one stays small.
        writer = Process(target=write_model, args=(rows, folder / "model"))
        writer.start()
        writer.join()
        for method in options.methods:
            for size in options.sizes:
                (folder / "forget.json").write_text(numbered(0, size), encoding="utf-8")
                (folder / "retain.json").write_text(numbered(size, size), encoding="utf-8")
                arguments = ["--records", folder / "forget.json", "--model", folder / "model"]
                arguments += ["--keep-records", folder / "retain.json", "--method", method]
                arguments += ["--out", folder / "out", "--overwrite"]
                settings = {"epochs": 1, "batch_size": 16, "early_stop": "false"}
                cost = processes.forget(arguments, settings)
                print(f"| `{method}` | {size:,} | {cost.seconds:.0f} | {cost.peak_gb:.2f} |")


if __name__ == "__main__":
    main()
