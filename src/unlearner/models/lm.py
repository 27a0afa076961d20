"""One wrapper for any Hugging Face causal language model."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from unlearner.core.errors import InputError
from unlearner.data.example import Example
from unlearner.data.interface import Completion, Ending, Interface
from unlearner.models.architecture import attention_window, blocks, context_length
from unlearner.models.budget import Budget
from unlearner.models.devices import return_freed_memory
from unlearner.models.distributed import Ranks
from unlearner.models.encoding import Encoded, Encoder
from unlearner.models.fast import decoding
from unlearner.models.fast.abilities import Abilities
from unlearner.models.fast.kernels import speed_up, token_logprobs
from unlearner.models.fast.passes import (
    PackedPass,
    Tokens,
    as_padded,
    packs,
    pick,
    recompute_activations,
)
from unlearner.models.hooks import bypassed
from unlearner.models.precision import widened
from unlearner.models.protocols import GenerationOptions, Scorer

J = TypeVar("J")
T = TypeVar("T")

_LONGEST_IN_A_TREE = 1024
"""In tokens. Longer rows share little of their length, and go in padded batches."""
_MOST_REPLIES = 192
"""The most replies in one batch. Each step needs a row of logits for each of them."""


class LM(Scorer):
    """Scores and generates. Dropout stays off, also in training, so references are exact."""

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        budget: Budget | None = None,
        ranks: Ranks | None = None,
        abilities: Abilities | None = None,
    ) -> None:
        self.model: Any = model.eval()
        self.budget, self.ranks = budget or Budget(), ranks or Ranks()
        self.is_idling = False
        """Whether the current pass is an empty one, made only because other ranks need it."""
        self.tokenizer = tokenizer
        self.encoder = Encoder(tokenizer)
        self.adapter: Any = None
        """The `PeftModel` around `model`, while an adapter is being trained."""
        self.depth, self.context_length = len(blocks(model)), context_length(model)
        # A prefix tree's mask ignores sliding windows, so it suits only rows that fit in one.
        self._window = attention_window(model)
        # Only special tokens end a reply. A setting that stops at a word would hide knowledge.
        declared = self.encoder.stop_ids(model.generation_config.eos_token_id)
        markers = {*tokenizer.added_tokens_decoder, *self.encoder.stop_ids(None)}
        self._stop_ids = [token for token in declared if token in markers]
        if abilities is None:
            with widened(model):
                abilities = Abilities.of(model, sharded=self.budget.sharded)
        self.abilities = abilities
        speed_up(model, prepacked=self.budget.prepacked)
        if self.budget.checkpointing:
            recompute_activations(model)

    @property
    def device(self) -> torch.device:
        return self.model.device

    @property
    def is_chat(self) -> bool:
        return self.encoder.is_chat

    @property
    def interface(self) -> Interface:
        return Interface(thinks=bool(self.encoder.thinking))

    def release(self) -> None:
        """Free the weights, so that another model fits in memory."""
        self.model = self.adapter = None
        return_freed_memory()

    def count_tokens(self, text: str) -> int:
        return len(self.tokenizer(text, verbose=False)["input_ids"])

    def score(self, examples: Sequence[Example]) -> list[np.ndarray]:
        return [values.numpy() for values in self.logprobs(list(map(self.truncated, examples)))]

    def truncated(self, example: Example) -> Encoded:
        """Encode an example, and score only the tokens that fit in the context."""
        row = self.encoder.encode(example)
        return row.only(at for at, index in enumerate(row.scored) if index < self.context_length)

    def encode(self, example: Example, *, finish: bool = False) -> Encoded:
        row = self.encoder.encode(example, finish=finish)
        self._require_room(example, len(row.ids))
        return row

    def fits(self, example: Example, new_tokens: int = 1) -> bool:
        return self.row(example, new_tokens) is not None

    def row(self, example: Example, new_tokens: int = 1) -> Encoded | None:
        """The encoded example, or None if it is empty or leaves no room for `new_tokens` more."""
        row = self.encoder.encode(example)
        return row if 0 < len(row.ids) <= self.context_length - new_tokens else None

    def logits(self, rows: Sequence[Encoded]) -> Tensor:
        """One pass, with gradients: the logits that predict each scored token, row after row."""
        return self.arrange(rows).logits(self.model)

    def hidden_states(
        self, rows: Sequence[Encoded], *layers: int, every_token: bool = False
    ) -> list[Tensor]:
        """These blocks' outputs where they predict the scored tokens, or at every token read."""
        laid_out = self.arrange(rows)
        where = laid_out.read if every_token else laid_out.scored
        return [pick(states, where).float() for states in self.run_blocks(laid_out, layers)]

    def run_blocks(self, laid_out: PackedPass, layers: Sequence[int]) -> list[Tensor]:
        """Run a pass as far as the last of these blocks, and return their outputs."""
        # FSDP needs every rank to go through the same blocks.
        return laid_out.block_outputs(self.model, layers, stop=not self.budget.sharded)

    @torch.no_grad()
    def token_ranks_by_layer(self, rows: Sequence[Encoded]) -> Tensor:
        """The logit lens: each scored token's rank in the vocabulary, from 1, after each block.

        Rows are reordered.
        """
        by_layer: list[list[Tensor]] = [[] for _ in range(self.depth)]
        for pack in self.row_packs(rows):
            targets = torch.tensor([[t] for row in pack for t in row.targets], device=self.device)
            outputs = self.hidden_states(pack, *range(self.depth))
            for own, states in zip(by_layer, outputs, strict=True):
                # With every block bypassed, the model applies just its own last norm and head.
                with bypassed(blocks(self.model), states[:, None]):
                    logits = self.model(input_ids=targets, use_cache=False).logits[:, 0]
                own.append((~(logits < logits.gather(1, targets))).sum(-1))
        return torch.stack([torch.cat(own) for own in by_layer]).cpu()

    def arrange(self, rows: Sequence[Encoded]) -> PackedPass:
        """Lay rows out for one pass, as a prefix tree if the model and their length allow it."""
        is_short = max(len(row.inputs) for row in rows) <= min(self._window, _LONGEST_IN_A_TREE)
        return (self.abilities.layout if is_short else as_padded)(rows, self.device)

    def passes(self, groups: Sequence[Sequence[Encoded]]) -> Iterator[list[int]]:
        """Divide groups of rows into passes, and yield the indices of each pass's groups."""
        inputs = [[row.inputs for row in rows] for rows in groups]
        sharing = self.abilities.layout is not as_padded
        return packs(inputs, self.budget.pack_tokens, sharing=sharing)

    def row_packs(self, rows: Sequence[Encoded]) -> list[list[Encoded]]:
        """Divide rows into passes."""
        return [[rows[at] for at in some] for some in self.passes([(row,) for row in rows])]

    def divided(self, jobs: Sequence[J], work: Callable[[J], T]) -> Iterator[tuple[J, T]]:
        """Divide jobs among the ranks, and give each rank every result. Not for training."""
        for start in range(0, len(jobs), self.ranks.count):
            dealt = jobs[start : start + self.ranks.count]
            with self._in_lockstep() if self.budget.sharded else nullcontext():
                mine = [work(job) for job in dealt[self.ranks.index : self.ranks.index + 1]]
            results = [result for some in self.ranks.gather(mine) for result in some]
            yield from zip(dealt, results, strict=True)

    @contextmanager
    def _in_lockstep(self) -> Iterator[None]:
        """A rank that has finished runs empty passes, since each sharded pass needs all ranks."""

        def announce(*_: Any) -> None:
            self.ranks.total(torch.tensor(1, device=self.device))

        with self.model.register_forward_pre_hook(announce, prepend=True):
            yield
        self.is_idling = True
        # The sum is the number of ranks that have announced another pass.
        while self.ranks.total(torch.tensor(0, device=self.device)):
            with torch.no_grad():
                self.model(torch.tensor([[0]], device=self.device), use_cache=False)
        self.is_idling = False

    @torch.no_grad()
    def logprobs(self, rows: Sequence[Encoded]) -> list[Tensor]:
        """For any number of rows, the log-probability of each scored token."""

        def score(pack: list[Encoded]) -> tuple[Tensor, ...]:
            targets = torch.tensor([t for row in pack for t in row.targets], device=self.device)
            values = token_logprobs(self.logits(pack), targets).cpu()
            return values.split([len(row.scored) for row in pack])

        done = self.divided(self.row_packs([row for row in rows if row.scored]), score)
        scores = {row: part for pack, parts in done for row, part in zip(pack, parts, strict=True)}
        return [scores.get(row, torch.empty(0)) for row in rows]

    @torch.no_grad()
    def complete(self, examples: Sequence[Example], options: GenerationOptions) -> list[Completion]:
        max_tokens, generator = options.max_tokens, torch.Generator().manual_seed(options.seed)
        contexts = [self.encoder.context(example) for example in examples]
        for example, context in zip(examples, contexts, strict=True):
            self._require_room(example, len(context) + max_tokens)
        banned = self.encoder.openings(options.avoid)
        draws = torch.rand(len(examples), max_tokens, generator=generator)

        def write(batch: list[int]) -> list[Completion]:
            choose = decoding.chooser(options.temperature, draws[batch], banned)
            return self._continue([contexts[at] for at in batch], choose, options)

        most_rows = min(_MOST_REPLIES, math.ceil(len(examples) / self.ranks.count))
        batches = decoding.batches(contexts, max_tokens, self.budget.cache_tokens, most_rows)
        replies: dict[int, Completion] = {}
        for batch, written in self.divided(list(batches), write):
            replies.update(zip(batch, written, strict=True))
            options.tick(len(replies), len(examples))
        return [replies[at] for at in range(len(examples))]

    def _continue(
        self, prompts: list[Tokens], choose: decoding.Chooser, options: GenerationOptions
    ) -> list[Completion]:
        max_tokens, until = options.max_tokens, options.until

        def finished(row: int, tokens: list[int]) -> bool:
            if tokens[-1] in self._stop_ids:
                return True
            return until is not None and until(self.encoder.decode(prompts[row], tokens))

        if self.abilities.shares_prefix and max(map(len, prompts)) + max_tokens <= self._window:
            replies = decoding.generate_shared(
                self.model, prompts, max_tokens, choose, finished, self.budget.pack_tokens
            )
        else:
            replies = decoding.generate_padded(
                self.model, prompts, max_tokens, choose, self._stop_ids
            )
            for row, reply in enumerate(replies):
                ends = (size for size in range(1, len(reply)) if finished(row, reply[:size]))
                del reply[next(ends, len(reply)) :]
        return [
            Completion(
                self.encoder.decode(prompts[row], [t for t in reply if t not in self._stop_ids]),
                Ending.FINISHED if reply and finished(row, reply) else Ending.TOO_LONG,
            )
            for row, reply in enumerate(replies)
        ]

    def _require_room(self, example: Example, tokens: int) -> None:
        if tokens > self.context_length:
            raise InputError(
                f"{example.source or 'A prompt'} needs {tokens} tokens, "
                f"but the model reads at most {self.context_length}."
            )
