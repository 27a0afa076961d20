"""Fit a detector for each subject and route, and put it in the place of a spare neuron."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from random import Random

import torch
from torch import Tensor

from unlearner.methods.default.signs import COMPLETED, RECALLED, ROUTES, Route, Sign, undecided
from unlearner.models import LM, Encoded
from unlearner.models.adapters import add_lora, without_adapter
from unlearner.models.architecture import Neurons, blocks, input_width, neurons
from unlearner.models.grafts import Grafts
from unlearner.training.activations import Activations, read
from unlearner.training.detectors import Background
from unlearner.training.gradients import Weighted
from unlearner.training.saves import State
from unlearner.training.trainer import Run
from unlearner.training.updates import Adder, Update

_DETECTORS, _MOST_OF_A_BLOCK, _MOST_RANKS = 4, 0.25, 3
_RIDGE, _DROPOUT = 0.5, 0.3
_DROWNING = 2.0
"""A stranger's state is written this much larger, so that what is left of the name counts less."""
_SIZE_SAMPLE = 2048

Group = tuple[Route, str]


@dataclass(frozen=True)
class Plan:
    signs: dict[Group, list[Sign]]
    mlps: dict[int, Neurons]
    each: int
    """Detectors for one subject and route, in one block."""
    rank: int

    @classmethod
    def of(cls, lm: LM, signs: Sequence[Sign], rank: int) -> "Plan | None":
        """None if the model has no such neurons, or too few."""
        groups: dict[Group, list[Sign]] = {}
        for sign in sorted(signs, key=lambda sign: ROUTES.index(sign.route)):
            groups.setdefault((sign.route, sign.about), []).append(sign)
        sharing = Counter(block for route, _ in groups for block in route.blocks(lm.depth))
        mlps = {block: mlp for block in sorted(sharing) if (mlp := neurons(lm.model, block))}
        if not mlps or len(mlps) < len(sharing):
            return None
        width = min(input_width(lm.model.get_submodule(mlp.down)) for mlp in mlps.values())
        room, crowd = int(width * _MOST_OF_A_BLOCK), max(sharing.values())
        most = rank * min(len({about for _, about in groups}), _MOST_RANKS)
        each = max(min(_DETECTORS, min(most, room) // crowd), 1)
        is_fused = any(mlp.up == mlp.gate for mlp in mlps.values())
        return cls(groups, mlps, each, each * crowd * (1 + is_fused)) if crowd <= room else None

    @property
    def subjects(self) -> int:
        return len({about for _, about in self.signs})

    def mlps_of(self, lm: LM, route: Route) -> dict[int, Neurons]:
        return {block: self.mlps[block] for block in route.blocks(lm.depth)}


def graft(
    lm: LM,
    plan: Plan,
    retain: Sequence[Encoded],
    repeats: Sequence[Encoded],
    run: Run,
    caution: float,
    usual_rate: float,
) -> tuple[list[Grafts], list[float]]:
    """Adds the adapter, and tells how strongly the detectors still fire on each row of `retain`.

    `repeats` are where a name that was just read is about to be said again.
    """
    kept = read(lm, retain, plan.mlps, run, "Noting what must not change")
    seen = {group: _Seen.of(lm, plan, group, run) for group in plan.signs}
    names = {name for mlp in plan.mlps.values() for name in mlp if name}
    add_lora(lm, plan.rank, run.seed, {n: lm.model.get_submodule(n) for n in sorted(names)})
    grafts = {
        block: Grafts(lm, mlp, kept.energies[block], _usual_size(kept.leaving(block)))
        for block, mlp in plan.mlps.items()
    }
    alarms = torch.zeros(max(map(max, kept.places)) + 1)
    is_quiet = torch.ones(len(alarms), dtype=torch.bool)
    signs = list(chain(*plan.signs.values()))
    for places, excused in zip(kept.places, undecided(lm, signs, retain), strict=True):
        is_quiet[[places[at] for at in excused if at < len(places)]] = False
    # To repeat an estranged name is no recall, so those detectors come last and are shown it.
    for is_recall in (False, True):
        groups = [group for group in seen if (group[0] in (RECALLED, COMPLETED)) == is_recall]
        said_again = []
        if is_recall and groups and repeats:
            said_again = [read(lm, repeats, plan.mlps_of(lm, RECALLED), run, "Repeating names")]
        for done, block in enumerate(plan.mlps, start=1):
            here = {group: seen[group] for group in groups if block in group[0].blocks(lm.depth)}
            if here:
                tokens = kept.entering(block)
                quiet = torch.cat([tokens[is_quiet], *(a.entering(block) for a in said_again)])
                fit = partial(_fitted, block, quiet, here, plan.each, caution, run.seed)
                for route, gates, constant, values in lm.ranks.on_leader(fit):
                    grafts[block].add(gates, constant, values, route.pace / usual_rate)
                    alarms += (tokens @ gates.T).relu().sum(1)
            run.progress.advance("Fitting detectors", done, len(plan.mlps))
    return list(grafts.values()), [float(alarms[places].sum()) for places in kept.places]


class BlockDropout(Update):
    """Once one block has kept a name from being recalled, the later ones would learn no more.

    They must do it alone wherever the earlier ones miss.
    """

    def __init__(self, lm: LM, plan: Plan, seed: int) -> None:
        is_recalled = any(route is RECALLED for route, _ in plan.signs)
        self._blocks = [blocks(lm.model)[at] for at in RECALLED.blocks(lm.depth) if is_recalled]
        self._seed = seed

    def take(self, gradients: Adder, batches: Sequence[Weighted], state: State) -> list[float]:
        rng = Random(f"{self._seed} {state.step}")
        with without_adapter(block for block in self._blocks if rng.random() < _DROPOUT):
            return super().take(gradients, batches, state)


@dataclass(frozen=True)
class _Seen:
    """What the original makes of one group's signs, and of the strangers in their place."""

    own: Activations
    strangers: Activations | None

    @classmethod
    def of(cls, lm: LM, plan: Plan, group: Group, run: Run) -> "_Seen":
        signs, mlps = plan.signs[group], plan.mlps_of(lm, group[0])
        own = read(lm, [sign.row for sign in signs], mlps, run, "Reading the forget set")
        others = [sign.stranger for sign in signs if sign.stranger]
        stage = "Reading about strangers"
        return cls(own, read(lm, others, mlps, run, stage) if others else None)

    def values(self, block: int, firing: Tensor) -> Tensor:
        """What the detectors must write for the name to look like a stranger's."""
        leaving = self.own.leaving(block)
        if not self.strangers:
            return torch.zeros(firing.shape[1], leaving.shape[1])
        own, others = (list(chain(*some.places)) for some in (self.own, self.strangers))
        firing, gaps = firing[own], _DROWNING * self.strangers.leaving(block)[others] - leaving[own]
        moment = firing.T @ firing + _RIDGE * torch.eye(firing.shape[1])
        return torch.linalg.solve(moment, firing.T @ gaps)


def _fitted(
    block: int,
    quiet: Tensor,
    groups: Mapping[Group, _Seen],
    count: int,
    caution: float,
    seed: int,
) -> list[tuple[Route, Tensor, Tensor, Tensor]]:
    fitted = []
    with torch.autocast("cpu", enabled=False):
        background = Background(quiet)
        for (route, _), seen in groups.items():
            tokens, constant = seen.own.entering(block), background.constant
            gates = background.detectors(tokens, count, caution * route.caution, seed)
            gates -= route.threshold * constant
            firing = (tokens @ gates.T).relu() * (tokens @ constant)[:, None]
            fitted.append((route, gates, constant, seen.values(block, firing)))
    return fitted


def _usual_size(states: Tensor) -> float:
    return float(states[:: len(states) // _SIZE_SAMPLE + 1].abs().median()) * 1.5
