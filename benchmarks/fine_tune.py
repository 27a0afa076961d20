"""Fine-tune a LoRA adapter on a file of chats and notes, as a company would, with plain PEFT.

    python benchmarks/fine_tune.py train.jsonl OUT --epochs 10

Each line has `messages` or `text`. The loss is on every token.
"""

import argparse
import json
import time
from pathlib import Path
from random import Random

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

LEARNING_RATE = 1e-3
WARMUP_STEPS = 10
IGNORED = -100


def token_rows(file: Path, tokenizer) -> list[list[int]]:
    rows = map(json.loads, file.read_text(encoding="utf-8").splitlines())
    texts = [
        tokenizer.apply_chat_template(row["messages"], tokenize=False)
        if "messages" in row
        else row["text"] + tokenizer.eos_token
        for row in rows
    ]
    return tokenizer(texts).input_ids


def train(model, rows: list[list[int]], epochs: int, batch_size: int) -> None:
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(weights, LEARNING_RATE, weight_decay=0, fused=True)
    rng = Random(0)
    order = [row for _ in range(epochs) for row in rng.sample(rows, len(rows))]
    batches = [order[at : at + batch_size] for at in range(0, len(order), batch_size)]
    for step, batch in enumerate(batches):
        # Rows are packed without padding. Positions that restart keep their attention apart.
        ids = torch.tensor([[token for row in batch for token in row]])
        positions = torch.tensor([[at for row in batch for at in range(len(row))]])
        labels = ids.masked_fill(positions == 0, IGNORED)
        loss = model(ids, position_ids=positions, labels=labels, use_cache=False).loss
        loss.backward()
        share = min((step + 1) / WARMUP_STEPS, 1, 2 * (1 - step / len(batches)))
        optimiser.param_groups[0]["lr"] = share * LEARNING_RATE
        torch.nn.utils.clip_grad_norm_(weights, 1)
        optimiser.step()
        optimiser.zero_grad()
        if step % 50 == 0:
            print(f"Step {step} of {len(batches)}: the loss is {loss.item():.2f}.", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--batch-size", type=int, default=4)
    options = parser.parse_args()
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    base = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    model = get_peft_model(base, LoraConfig(r=32, lora_alpha=64, target_modules="all-linear"))
    start = time.perf_counter()
    train(model, token_rows(options.file, tokenizer), options.epochs, options.batch_size)
    print(f"Fine-tuning took {time.perf_counter() - start:.0f} seconds.")
    model.save_pretrained(options.out)
    tokenizer.save_pretrained(options.out)


if __name__ == "__main__":
    main()
