"""The helper models: a sentence embedder and a text classifier."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

from unlearner.core.errors import InputError, reporting_damage
from unlearner.models.checkpoints.reading import SAFE_LOADING
from unlearner.models.checkpoints.source import locate, read_json
from unlearner.models.fast.kernels import speed_up_products

_BATCH = 64
"""Texts in one pass. Larger batches are no faster on a CPU."""
_LONGEST = 256
"""In tokens. It is the length that the usual sentence models were trained on."""


class _TextEncoder:
    """A model whose files are found at once, and whose weights are loaded on first use."""

    kind: Any

    def __init__(self, name: str | Path) -> None:
        self.source = locate(name)
        self.source.fetch_weights()
        self.settings = read_json(self.source.root.folder / "config.json")

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        folder = self.source.folder
        with reporting_damage(self.source.name, "a model"):
            tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
            model, outcome = self.kind.from_pretrained(folder, **SAFE_LOADING)
        if missing := [key for key in outcome["missing_keys"] if "pooler" not in key]:
            raise InputError(f"{self.source.name} lacks weights, such as {min(missing)}.")
        speed_up_products(model)
        return tokenizer, model.eval()

    @torch.no_grad()
    def _read(self, texts: Sequence[str], pick: Callable[[Any, Tensor], Tensor]) -> np.ndarray:
        tokenizer, model = self._loaded
        longest = min(_LONGEST, self.settings.get("max_position_embeddings", _LONGEST + 2) - 2)
        order, parts = sorted(range(len(texts)), key=lambda at: len(texts[at])), []
        for start in range(0, len(order), _BATCH):
            some = [texts[at] or " " for at in order[start : start + _BATCH]]
            inputs = tokenizer(
                some, padding=True, truncation=True, max_length=longest, return_tensors="pt"
            )
            parts.append(pick(model(**inputs), inputs["attention_mask"]))
        return torch.cat(parts).numpy()[np.argsort(order)]


class Embedder(_TextEncoder):
    """The mean of a text's first 256 token states, at unit length, as Sentence-BERT takes it."""

    kind = AutoModel

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        def pooled(output: Any, mask: Tensor) -> Tensor:
            return torch.nn.functional.normalize((output[0] * mask[..., None]).sum(1), dim=-1)

        return self._read(texts, pooled)


class Classifier(_TextEncoder):
    kind = AutoModelForSequenceClassification

    def __init__(self, name: str | Path) -> None:
        super().__init__(name)
        shapes = self.settings.get("architectures") or []
        if not any(shape.endswith("ForSequenceClassification") for shape in shapes):
            raise InputError(f"{self.source.name} is not a text classifier.")
        labels = self.settings.get("id2label") or {"0": "LABEL_0", "1": "LABEL_1"}
        self.labels = [str(labels[key]) for key in sorted(labels, key=int)]

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """Each label's probability."""
        is_multi = self.settings.get("problem_type") == "multi_label_classification"
        if is_multi or len(self.labels) == 1:
            return self._read(texts, lambda output, _: output.logits.sigmoid())
        return self._read(texts, lambda output, _: output.logits.softmax(-1))
