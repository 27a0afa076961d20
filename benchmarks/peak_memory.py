"""Hold the memory estimate against the peak of one LoRA step on a full pack."""

import argparse
import resource

import psutil
import torch

from unlearner.cli.process import run
from unlearner.models import Encoded, open_checkpoint, token_logprobs
from unlearner.models.adapters import add_lora
from unlearner.models.budget import Budget, MemoryNeeds

_ROW = 64


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--half", action="store_true", help="16 bits, checkpointing, small packs")
    options = parser.parse_args()
    checkpoint = open_checkpoint(options.model, "cpu")
    budget = Budget(128, checkpointing=True, half=True) if options.half else Budget()
    needs, before = MemoryNeeds(checkpoint.outline), psutil.Process().memory_info().rss
    estimate = needs.weights(1, half=budget.half)
    estimate += needs.pack(budget.pack_tokens, checkpointing=budget.checkpointing)
    add_lora(lm := checkpoint.load(budget), 32, 0)
    lines = torch.randint(100, 9000, (budget.pack_tokens // _ROW, _ROW + 1)).tolist()
    rows = [Encoded(tuple(ids), tuple(range(1, _ROW + 1))) for ids in lines]
    targets = torch.tensor([target for row in rows for target in row.targets])
    token_logprobs(lm.logits(rows), targets).mean().backward()
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    print(f"{options.model}: estimate {estimate / 1e9:.2f} GB, peak {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    run(main)
