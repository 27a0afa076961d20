"""Load, encode, score, generate and save. All knowledge of architectures lives here."""

from unlearner.model.encoding import Row
from unlearner.model.kernels import token_logprobs
from unlearner.model.lm import LM
from unlearner.model.loading import Checkpoint, ModelLike, open_checkpoint

__all__ = ["LM", "Checkpoint", "ModelLike", "Row", "open_checkpoint", "token_logprobs"]
