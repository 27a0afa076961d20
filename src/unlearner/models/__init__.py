"""Load, run and save language models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from unlearner.models.checkpoints.loading import Checkpoint, ModelLike, open_checkpoint
    from unlearner.models.encoding import Encoded
    from unlearner.models.fast.kernels import token_logprobs
    from unlearner.models.lm import LM

__all__ = ["LM", "Checkpoint", "Encoded", "ModelLike", "open_checkpoint", "token_logprobs"]
_MODULES = {"LM": "lm", "Encoded": "encoding", "token_logprobs": "fast.kernels"}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `verify` can find a model's files without importing torch.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES.get(name, 'checkpoints.loading')}"), name)
