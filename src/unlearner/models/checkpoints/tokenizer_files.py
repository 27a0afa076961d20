"""Read a model's tokenizer, and copy its files unchanged."""

import filecmp
import shutil
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer

from unlearner.core.errors import InputError
from unlearner.models.checkpoints.source import Source
from unlearner.models.checkpoints.weights import reading

_TEMPLATE = "chat_template.jinja"
_NAMED_TEMPLATES = "additional_chat_templates"
_FILES = (
    "tokenizer*",
    "vocab*",
    "merges.txt",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.*",
    f"{_NAMED_TEMPLATES}/*.jinja",
    "*.model",
    "*.tiktoken",
)


def read_tokenizer(source: Source) -> Any:
    own, used = source.folder / "tokenizer.json", source.tokenizer_folder / "tokenizer.json"
    if own.exists() and not (used.exists() and filecmp.cmp(own, used)):
        raise InputError(
            f"{source.name} has a tokenizer.json of its own, but no tokenizer_config.json. "
            "Save the whole tokenizer beside it."
        )
    with reading(f"The tokenizer of {source.name}"):
        tokenizer = AutoTokenizer.from_pretrained(source.tokenizer_folder, trust_remote_code=False)
        if template := _adapters_own_template(source):
            tokenizer.chat_template = template.read_text(encoding="utf-8")
    if not tokenizer.decode(tokenizer("text")["input_ids"], skip_special_tokens=True):
        raise InputError(f"{source.name} has no tokenizer files. Save the tokenizer beside it.")
    return require_offsets(tokenizer)


def require_offsets(tokenizer: Any) -> Any:
    if not getattr(tokenizer, "is_fast", False):
        raise InputError("The model needs a fast tokenizer (a tokenizer.json file).")
    return tokenizer


def require_embeddings(source: Source, tokenizer: Any, outline: Any) -> None:
    """Refuse a token that is used but has no embedding. Unused ones, such as padding, are fine."""
    rows = len(outline.get_input_embeddings().weight)
    framing = f"{tokenizer.chat_template} {tokenizer.bos_token} {tokenizer.eos_token}"
    for index, token in sorted(tokenizer.added_tokens_decoder.items()):
        if index >= rows and (token.content in framing or (source.base and not token.special)):
            raise InputError(
                f"{source.name} has no embedding for its token {token.content!r}. Save it with "
                "its resized embeddings (for an adapter, save_embedding_layers=True)."
            )


def copy_tokenizer(source: Source, folder: Path) -> None:
    for pattern in _FILES:
        for path in filter(Path.is_file, source.tokenizer_folder.glob(pattern)):
            target = folder / path.relative_to(source.tokenizer_folder)
            target.parent.mkdir(exist_ok=True)
            shutil.copyfile(path, target)
    if template := _adapters_own_template(source):
        shutil.copyfile(template, folder / _TEMPLATE)


def _adapters_own_template(source: Source) -> Path | None:
    """An adapter may bring a chat template, and leave the rest of the tokenizer to its base."""
    path = source.folder / _TEMPLATE
    return path if source.tokenizer_folder != source.folder and path.exists() else None
