"""One wrapper for any Hugging Face causal language model."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from unlearner.data.errors import InputError
from unlearner.data.example import Example
from unlearner.data.progress import Tick, silent
from unlearner.model import generation
from unlearner.model.decoding import SharedPrefixDecoder, generate_padded, logits_at
from unlearner.model.encoding import Encoder, Row
from unlearner.model.packing import PACK_TOKENS, PrefixTree, Tokens, packs, padded

_UNLIMITED = 1 << 30
# How a model without support for 4-D masks or for a foreign attention function fails.
_UNSUPPORTED = (RuntimeError, ValueError, TypeError, IndexError, KeyError, AssertionError)


class LM:
    """Scores and generates. Dropout stays off, also in training, so references are exact."""

    def __init__(self, model: Any, tokenizer: Any) -> None:
        self.model: Any = model.eval()
        self.tokenizer = tokenizer
        self.encoder = Encoder(tokenizer)
        self.adapter: Any = None
        """The `PeftModel` around `model`, while an adapter is being trained."""
        config = model.config.get_text_config()
        self.context_length = context_length(model)
        # A prefix tree's mask knows nothing of windows, so it serves only rows that fit in one.
        self._window: int = min(
            getattr(config, name, None) or _UNLIMITED
            for name in ("sliding_window", "attention_chunk_size", "window_size")
        )
        declared = model.generation_config.eos_token_id
        stops = [*(declared if isinstance(declared, list) else [declared]), tokenizer.eos_token_id]
        if self.encoder.is_chat:
            stops.append(self.encoder.end_of_turn)
        self._stop_ids: list[int] = [token for token in dict.fromkeys(stops) if token is not None]
        self.packs_rows, self.shares_prefix = self._check_fast_paths()

    @property
    def device(self) -> torch.device:
        return self.model.device

    def release(self) -> None:
        """Let go of the weights, so that another model fits in their place."""
        self.model = self.adapter = None

    def reply_is_over(self, text: str) -> bool:
        """A base model has no end of turn, and would go on to invent further questions."""
        return not self.encoder.is_chat and "\n" in text.lstrip()

    def encode(self, example: Example, *, finish: bool = False) -> Row:
        row = self.encoder.encode(example, finish=finish)
        self._require_room(example, len(row.ids))
        return row

    def fits(self, example: Example, new_tokens: int = 1) -> bool:
        return len(self.encoder.encode(example).ids) + new_tokens <= self.context_length

    def logits(self, rows: Sequence[Row]) -> Tensor:
        """One pass, with gradients: the logits that predict each scored token, row after row."""
        return logits_at(self.model, *self.arrange(rows))

    def arrange(self, rows: Sequence[Row]) -> tuple[dict[str, Tensor], list[int]]:
        """The model's inputs, and the flattened positions that predict the scored tokens."""
        longest = max(len(row.inputs) for row in rows)
        if self.packs_rows and longest <= min(self._window, 2 * PACK_TOKENS):
            return self._packed(rows)
        return self._padded(rows)

    def passes(self, groups: Sequence[Sequence[Row]]) -> Iterator[list[int]]:
        """Indices of groups of rows, in runs that each suit one call of `logits`."""
        return packs([[row.inputs for row in rows] for rows in groups], sharing=self.packs_rows)

    @torch.no_grad()
    def logprobs(self, rows: Sequence[Row]) -> list[Tensor]:
        """For any number of rows, the log-probability of each scored token."""
        results = [torch.empty(0)] * len(rows)
        wanted = [index for index, row in enumerate(rows) if row.scored]
        for run in self.passes([[rows[index]] for index in wanted]):
            chosen = [rows[wanted[at]] for at in run]
            targets = torch.tensor([t for row in chosen for t in row.targets], device=self.device)
            values = token_logprobs(self.logits(chosen), targets).cpu()
            for at, part in zip(run, values.split([len(r.scored) for r in chosen]), strict=True):
                results[wanted[at]] = part
        return results

    @torch.no_grad()
    def generate(
        self,
        examples: Sequence[Example],
        max_tokens: int,
        *,
        temperature: float = 0.0,
        seed: int = 0,
        until: Callable[[str], bool] | None = None,
        avoid: Sequence[str] = (),
        tick: Tick = silent,
    ) -> list[str]:
        """Continue each example's prefill until its turn ends or `until(text so far)` holds.

        No reply holds a token that opens one of the words in `avoid`.
        """
        contexts = [self.encoder.context(example) for example in examples]
        for example, context in zip(examples, contexts, strict=True):
            self._require_room(example, len(context) + max_tokens)
        choose = generation.chooser(temperature, seed, self.encoder.openings(avoid))
        replies = [""] * len(examples)
        done = 0
        for batch in generation.batches(contexts, max_tokens):
            texts = self._continue([contexts[at] for at in batch], max_tokens, choose, until)
            for at, text in zip(batch, texts, strict=True):
                replies[at] = text
            done += len(batch)
            tick(done, len(examples))
        return replies

    def _continue(
        self,
        prompts: list[Tokens],
        max_tokens: int,
        choose: generation.Chooser,
        until: Callable[[str], bool] | None,
    ) -> list[str]:
        def finished(row: int, tokens: list[int]) -> bool:
            if tokens[-1] in self._stop_ids:
                return True
            return until is not None and until(self.encoder.decode(prompts[row], tokens))

        if self.shares_prefix and max(map(len, prompts)) + max_tokens <= self._window:
            replies = generation.generate_shared(self.model, prompts, max_tokens, choose, finished)
        else:
            replies = generate_padded(self.model, prompts, max_tokens, choose, self._stop_ids)
            for row, reply in enumerate(replies):
                ends = (size for size in range(1, len(reply)) if finished(row, reply[:size]))
                del reply[next(ends, len(reply)) :]
        return [
            self.encoder.decode(prompt, [token for token in reply if token not in self._stop_ids])
            for prompt, reply in zip(prompts, replies, strict=True)
        ]

    def _packed(self, rows: Sequence[Row]) -> tuple[dict[str, Tensor], list[int]]:
        tree = PrefixTree([row.inputs for row in rows])
        paths = zip(tree.paths, rows, strict=True)
        nodes = [path[index - 1] for path, row in paths for index in row.scored]
        return tree.inputs(self.device), nodes

    def _padded(self, rows: Sequence[Row]) -> tuple[dict[str, Tensor], list[int]]:
        inputs = padded([row.inputs for row in rows], self.device, left=False)
        width = inputs["input_ids"].shape[1]
        where = [line * width + index - 1 for line, row in enumerate(rows) for index in row.scored]
        return inputs, where

    def _require_room(self, example: Example, tokens: int) -> None:
        if tokens > self.context_length:
            raise InputError(
                f"{example.source or 'A prompt'} needs {tokens} tokens, "
                f"but the model reads at most {self.context_length}."
            )

    @torch.no_grad()
    def _check_fast_paths(self) -> tuple[bool, bool]:
        """Whether packing, and the shared prefix, agree with plain batches on this model."""
        rows = [Row((5, 6, 7, 8, 9, 10), (4, 5)), Row((5, 6, 11, 12, 13), (3, 4))]
        expected = logits_at(self.model, *self._padded(rows))

        def decoded() -> Tensor:
            decoder = SharedPrefixDecoder(self.model, [row.inputs[:-1] for row in rows], 1)
            first = decoder.start()
            second = decoder.step(torch.tensor([r.inputs[-1] for r in rows], device=self.device))
            return torch.stack([first, second], dim=1).flatten(0, 1)

        def agrees(compute: Callable[[], Tensor]) -> bool:
            try:
                return bool((compute() - expected).abs().max() <= 1e-3 * expected.std())
            except _UNSUPPORTED:
                return False

        packs_rows = agrees(lambda: logits_at(self.model, *self._packed(rows)))
        return packs_rows, packs_rows and agrees(decoded)


def context_length(model: Any) -> int:
    return getattr(model.config.get_text_config(), "max_position_embeddings", None) or _UNLIMITED


def token_logprobs(logits: Tensor, targets: Tensor) -> Tensor:
    return -torch.nn.functional.cross_entropy(logits, targets, reduction="none")
