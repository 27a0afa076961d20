"""Write an ordinary Hugging Face folder that says nothing of what was forgotten."""

import shutil
from pathlib import Path
from typing import Any

import torch
from peft import get_peft_model

from unlearner.data.errors import InputError
from unlearner.model.lm import LM
from unlearner.model.loading import Checkpoint
from unlearner.model.sharding import on_leaders_cpu
from unlearner.model.source import Source, read_json

_TOKENIZER_FILES = (
    "tokenizer*",
    "vocab*",
    "merges.txt",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.*",
    "*.model",
    "*.tiktoken",
)
_LARGEST_FILE = "2GB"
_NOT_JOINABLE = ("use_dora", "modules_to_save", "trainable_token_indices", "lora_bias")
_CARD = """---
library_name: {library}
{base}---

A language model modified with unlearner. The original model's licence applies.
"""


def require_adapter_output(original: Checkpoint) -> None:
    """An adapter names its base, and must carry any adapter that the input already had."""
    if original.source is None:
        raise InputError("To save an adapter, give the model as a Hugging Face id or a folder.")
    if original.source.base and original.hardware.four_bit:
        raise InputError(f"{original.name} is an adapter. --four-bit needs it merged first.")
    if original.source.base:
        config = read_json(original.source.folder / "adapter_config.json")
        is_plain = config.get("peft_type") == "LORA" and config.get("bias", "none") == "none"
        if not is_plain or any(config.get(option) for option in _NOT_JOINABLE):
            raise InputError(
                f"{original.name} is not a plain LoRA adapter, so it cannot be joined with a new "
                "one. Leave out --adapter to save merged weights."
            )


def save(lm: LM, original: Checkpoint, folder: Path, *, as_adapter: bool) -> None:
    """In float32, since rounding to the original's precision could undo the change."""
    weights = dict(lm.model.named_parameters()) if lm.budget.sharded else {}
    changed = {name: w for name, w in weights.items() if w.requires_grad or ".lora_" in name}
    changed = on_leaders_cpu(changed, lm.ranks)

    def write() -> None:
        model, adapter = _rebuilt(lm, original, changed) if weights else (lm.model, lm.adapter)
        if as_adapter and original.source:
            _save_adapter(adapter, original.source, folder)
        else:
            model = adapter.merge_and_unload() if adapter else model
            model.save_pretrained(folder, max_shard_size=_LARGEST_FILE)
        _write_the_rest(original, folder, as_adapter=as_adapter)

    lm.ranks.on_leader(write)


@torch.no_grad()
def _rebuilt(lm: LM, original: Checkpoint, changed: dict[str, torch.Tensor]) -> tuple[Any, Any]:
    """A sharded model and its adapter, whole again."""
    model = original.merged()
    adapter = lm.adapter and get_peft_model(model, lm.adapter.peft_config["default"])
    while changed:
        name, weight = changed.popitem()
        model.get_parameter(name).copy_(weight)
    return model, adapter


def _write_the_rest(original: Checkpoint, folder: Path, *, as_adapter: bool) -> None:
    source = original.source
    if source:
        for pattern in _TOKENIZER_FILES:
            for path in filter(Path.is_file, source.tokenizer_folder.glob(pattern)):
                shutil.copyfile(path, folder / path.name)
    else:
        original.tokenizer.save_pretrained(folder)
    # A local path is left out: people name folders after what is in them.
    base = f"base_model: {source.root.name}\n" if source and source.root.revision else ""
    card = _CARD.format(library="peft" if as_adapter else "transformers", base=base)
    (folder / "README.md").write_text(card, encoding="utf-8")


def _save_adapter(model: Any, source: Source, folder: Path) -> None:
    name = "default"
    if source.base:
        model.load_adapter(str(source.folder), "earlier", torch_device="cpu")
        for adapter in (name, "earlier"):
            # PEFT joins only adapters that list their modules in the same form.
            model.peft_config[adapter].target_modules = {
                path.removeprefix("base_model.model.")
                for path, module in model.named_modules()
                if adapter in getattr(module, "lora_A", ())
            }
        model.add_weighted_adapter([name, "earlier"], [1, 1], "joined", combination_type="cat")
        name = "joined"
    model.peft_config[name].base_model_name_or_path = source.root.name
    model.peft_config[name].revision = source.root.revision
    model.save_pretrained(str(folder), selected_adapters=[name], save_embedding_layers=False)
    if source.base:
        for path in (folder / name).iterdir():
            path.replace(folder / path.name)
        (folder / name).rmdir()
