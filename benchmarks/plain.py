"""NPO and RMU written the usual way, as the baseline for `speed.py`. It uses nothing of unlearner.

Batches are padded, the reference is a copy of the model, every position gets its logits, and the
optimiser is plain AdamW. With `--bfloat16` the passes run under autocast, the reference is in
bfloat16, and the trained weights are still float32.
"""

import argparse
import copy
import json
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM, AutoTokenizer

BATCH, EPOCHS, BETA, SCALE = 8, 3, 0.1, 100.0
_UNSCORED = -100
Batch = dict[str, Tensor]


def encode(tokenizer: Any, row: dict[str, str]) -> tuple[Tensor, Tensor]:
    messages = [{"role": "user", "content": row["question"]}]
    prompt = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
    asked, whole = tokenizer([prompt, prompt + row["answer"]], add_special_tokens=False).input_ids
    return torch.tensor(whole), torch.tensor([_UNSCORED] * len(asked) + whole[len(asked) :])


def collate(rows: list[tuple[Tensor, Tensor]]) -> Batch:
    ids, labels = zip(*rows, strict=True)
    return {
        "input_ids": pad_sequence(ids, batch_first=True),
        "attention_mask": pad_sequence([torch.ones_like(row) for row in ids], batch_first=True),
        "labels": pad_sequence(labels, batch_first=True, padding_value=_UNSCORED),
    }


def npo_loss(model: Any, reference: Any, forget: Batch, retain: Batch) -> Tensor:
    with torch.no_grad():
        before = _summed_nll(reference, forget)
    forgetting = -2 / BETA * functional.logsigmoid(BETA * (_summed_nll(model, forget) - before))
    return forgetting.mean() + (_summed_nll(model, retain) / _scored(retain).sum(1)).mean()


def rmu_loss(model: Any, reference: Any, forget: Batch, retain: Batch) -> Tensor:
    def distance(batch: Batch, target: Tensor) -> Tensor:
        errors = (_states(model, batch) - target).square().mean(-1)
        return ((errors * _scored(batch)).sum(1) / _scored(batch).sum(1)).mean()

    vector = torch.rand(model.config.hidden_size, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        original = _states(reference, retain)
    return distance(forget, SCALE * vector / vector.norm()) + distance(retain, original)


def rmu_weights(model: Any) -> list[Tensor]:
    last = model.config.num_hidden_layers // 4
    return [block.mlp.down_proj.weight for block in model.model.layers[last - 2 : last + 1]]


def _logits(model: Any, batch: Batch) -> Tensor:
    return model(batch["input_ids"], batch["attention_mask"], use_cache=False).logits


def _scored(batch: Batch) -> Tensor:
    return batch["labels"][:, 1:] != _UNSCORED


def _summed_nll(model: Any, batch: Batch) -> Tensor:
    logits, labels = _logits(model, batch)[:, :-1], batch["labels"][:, 1:]
    losses = functional.cross_entropy(logits.flatten(0, 1), labels.flatten(), reduction="none")
    return losses.view_as(labels).sum(1)


def _states(model: Any, batch: Batch) -> Tensor:
    caught: list[Tensor] = []
    block = model.model.layers[model.config.num_hidden_layers // 4]
    with block.register_forward_hook(lambda _, __, output: caught.append(output)):
        _logits(model, batch)
    return caught[0][:, :-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for option in ("--method", "--model", "--records", "--keep-records", "--out"):
        parser.add_argument(option, required=True)
    parser.add_argument("--bfloat16", action=argparse.BooleanOptionalAction, default=False)
    options = parser.parse_args()
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    model = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    reference = copy.deepcopy(model).requires_grad_(False)
    if options.bfloat16:
        # Unlike `reference.bfloat16()`, this does not round the rotary frequencies.
        for weight in reference.parameters():
            weight.data = weight.data.bfloat16()
    is_npo = options.method == "npo"
    weights = list(model.parameters()) if is_npo else rmu_weights(model)
    model.requires_grad_(False)
    optimiser = torch.optim.AdamW([weight.requires_grad_() for weight in weights], lr=1e-5)
    sets = [
        [encode(tokenizer, row) for row in json.loads(Path(path).read_bytes())]
        for path in (options.records, options.keep_records)
    ]
    torch.manual_seed(0)
    for _ in range(EPOCHS):
        loaders = [torch.utils.data.DataLoader(s, BATCH, True, collate_fn=collate) for s in sets]
        for forget, retain in zip(*loaders, strict=True):
            with torch.autocast("cpu", torch.bfloat16, enabled=options.bfloat16):
                loss = (npo_loss if is_npo else rmu_loss)(model, reference, forget, retain)
            loss.backward()
            torch.nn.utils.clip_grad_norm_(weights, 1.0)
            optimiser.step()
            optimiser.zero_grad()
    model.save_pretrained(options.out)


if __name__ == "__main__":
    main()
