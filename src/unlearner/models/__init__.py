"""Load, encode, score, generate and save."""

from unlearner.models.checkpoints.loading import Checkpoint, ModelLike, open_checkpoint
from unlearner.models.encoding import Encoded
from unlearner.models.fast.kernels import token_logprobs
from unlearner.models.lm import LM

__all__ = ["LM", "Checkpoint", "Encoded", "ModelLike", "open_checkpoint", "token_logprobs"]
