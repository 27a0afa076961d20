"""Take back a part of a round that has cost the neighbours more than it has removed.

After the first round, what is left of a subject is mostly what it shares with its neighbours.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from unlearner.data.knowledge import ContrastFact, SubjectKnowledge
from unlearner.methods.default.names.leaks import LeakSearch, mean_share
from unlearner.methods.default.names.solver import BlockSolver
from unlearner.mining.miner import EFFORT, Miner
from unlearner.mining.survey import new_neighbour_facts
from unlearner.models.writer import Writer

_NEIGHBOURS = 16
"""In all, for one new sentence each. The nearest ones come first, and are harmed first."""
_FEWEST_NEIGHBOURS_EACH = 4
"""With many subjects, each one's nearest neighbours must still be checked."""
_FEWEST_FACTS = 6
"""With fewer of the neighbours' facts, one accident would decide."""
_SHARES = np.linspace(1, 0, 11)
"""The shares of a round that may be kept. The largest comes first, and so wins a tie."""


def balance(
    solver: BlockSolver,
    before: dict[Any, Tensor],
    found: Sequence[LeakSearch],
    knowledge: Sequence[SubjectKnowledge],
    seed: str,
) -> tuple[float, bool]:
    """Keep the share of the last round at which the larger of two errors is smallest.

    The errors are the likelihood that is left of the subjects' facts, and the likelihood that the
    neighbours' facts have lost. Both are measured on sentences that no step has trained on.

    Args:
        before: The snapshot of the edit from before the round.

    Returns:
        The estimated share that is left, and whether any of the round was taken back.
    """
    lm, edit = solver.lm, solver.edit
    with edit.suspended():
        nearby = _new_neighbour_facts(solver, knowledge, seed)

    def errors() -> np.ndarray:
        left = max(mean_share(lm, each.facts) for each in found)
        return np.array([left, 1 - mean_share(lm, nearby) if len(nearby) >= _FEWEST_FACTS else 0])

    after, errors_after = edit.snapshot(), errors()
    edit.move_towards(before, 1)
    errors_before = errors()
    expected = errors_before + _SHARES[:, None] * (errors_after - errors_before)
    best = int(expected.max(1).argmin())
    edit.move_towards(after, _SHARES[best])
    return float(expected[best, 0]), best > 0


def _new_neighbour_facts(
    solver: BlockSolver, knowledge: Sequence[SubjectKnowledge], seed: str
) -> list[ContrastFact]:
    miner = Miner(Writer(solver.lm, f"neighbours {seed}"), "training", EFFORT["training"])
    count = max(_NEIGHBOURS // len(knowledge), _FEWEST_NEIGHBOURS_EACH)
    forgotten = [known.subject for known in knowledge]
    return [f for known in knowledge for f in new_neighbour_facts(miner, known, forgotten, count)]
