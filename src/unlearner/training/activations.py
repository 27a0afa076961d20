"""Read what enters some blocks' MLPs, and what leaves those blocks, at chosen tokens."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from unlearner.models import LM, Encoded
from unlearner.models.architecture import Neurons
from unlearner.models.fast.passes import pick
from unlearner.models.hooks import outputs_of
from unlearner.models.store import Stored
from unlearner.training.trainer import Run


@dataclass(frozen=True)
class Activations:
    """By block. Within a pack, a token that several rows share comes only once."""

    inputs: dict[int, list[Stored]]
    outputs: dict[int, list[Stored]]
    energies: dict[int, Tensor]
    """Of each neuron, its summed squares."""
    places: list[list[int]]
    """For each row, which of the tokens are its own."""

    def entering(self, block: int) -> Tensor:
        return torch.cat([part.load() for part in self.inputs[block]])

    def leaving(self, block: int) -> Tensor:
        return torch.cat([part.load() for part in self.outputs[block]])


@torch.no_grad()
def read(
    lm: LM, rows: Sequence[Encoded], mlps: Mapping[int, Neurons], run: Run, stage: str
) -> Activations:
    """At the positions that predict scored tokens. No block runs above the last of `mlps`."""

    def of_pack(some: list[int]) -> tuple[list[list[Tensor]], list[int]]:
        laid_out = lm.arrange([rows[at] for at in some])
        entering: list[Tensor] = []
        energies: list[Tensor] = []
        nodes = sorted(set(laid_out.scored))

        def catch(caught: list[Tensor], _: nn.Module, args: tuple[Tensor]) -> None:
            caught.append(args[0].flatten(0, -2)[nodes].float().cpu())

        with ExitStack() as hooks:
            for mlp in mlps.values():
                for name, caught in ((mlp.gate, entering), (mlp.down, energies)):
                    matrix = lm.model.get_submodule(name)
                    hooks.enter_context(matrix.register_forward_pre_hook(partial(catch, caught)))
            run_pass = partial(laid_out.logits, lm.model, [0])
            leaving = outputs_of(lm.model, sorted(mlps), run_pass, stop=not lm.budget.sharded)
        places = {node: at for at, node in enumerate(nodes)}
        parts = [entering, [pick(states, nodes).float().cpu() for states in leaving]]
        parts.append([values.square().sum(0) for values in energies])
        return parts, [places[node] for node in laid_out.scored]

    result = Activations({b: [] for b in mlps}, {b: [] for b in mlps}, {}, [[] for _ in rows])
    count = done = 0
    for some, (parts, scored) in lm.divided(list(lm.passes([(row,) for row in rows])), of_pack):
        for block, entering, leaving, energy in zip(sorted(mlps), *parts, strict=True):
            result.inputs[block].append(run.store.put(entering))
            result.outputs[block].append(run.store.put(leaving))
            result.energies[block] = result.energies.get(block, 0) + energy
        each = iter(scored)
        for at in some:
            result.places[at] = [count + next(each) for _ in rows[at].scored]
        count, done = count + len(parts[0][0]), done + len(some)
        run.progress.advance(stage, done, len(rows))
    return result
