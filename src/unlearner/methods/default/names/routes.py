"""The two closed-form edits: from a name to its facts, and from a cue to the name."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from random import Random

import torch
from torch import Tensor

from unlearner.core.text import find, words
from unlearner.data.example import Example
from unlearner.data.knowledge import SubjectKnowledge
from unlearner.methods.default.names.solver import (
    BlockSolver,
    TargetChange,
    low_rank,
    mention_blocks,
    recall_blocks,
)
from unlearner.mining.prompts import filled, prompts_for
from unlearner.mining.spelling import mistyped, recased
from unlearner.models import LM, Encoded
from unlearner.models.architecture import ends, final_norm
from unlearner.models.distributed import whole
from unlearner.models.fast.passes import PackedPass

_MISTYPED_FORMS = 32
"""Each typing error splits the name into other tokens, so a few would not cover the rest."""
_CONTEXTS_FOR_OTHER_NAMES = 3
"""For a term, an alias or a neighbour. The name and its parts are read in every context."""
_STRANGERS_PER_CONTEXT = 3
"""Their mean has less of any one invented name's own associations."""
_GENERAL_TOKENS_FOR_MENTIONS = 8000
"""Against about 100 keys. With fewer, other famous names lose some of their facts too."""
_GENERAL_TOKENS_FOR_RESTORING = 1000
"""Restoring is a small change, which hardly reaches other text."""
_GENERAL_TOKENS_FOR_RECALL = 20000
"""A name's logit is easy to lower, so that edit can afford to preserve more."""
_GENERAL_TOKENS_FOR_FACTS = 2000
"""A fact is a common word, which must fall in some sentences only. That needs a larger change."""
_SHARED_FACT_WEIGHT = 32
"""Far fewer places must still give a fact for a neighbour than must lose it for the subject."""
_RECALL_RANK_FACTOR = 3
"""Each token of a name has a direction of its own, so this edit needs more of them."""

NameInContext = tuple[str, str]
"""A context's prompt, and the name that is put into it."""


def mention_row(lm: LM, context: str, name: str) -> Encoded | None:
    """The context as far as the name's last token, which is the one position that it scores."""
    example = filled(context, name=name)
    row = lm.row(example)
    if not row:
        return None
    # The name's end is where the tokens last differ from those of the same text with another name.
    other = lm.encoder.context(filled(context, name=f"{name}x" if name[-1] != "x" else f"{name}z"))
    tail = 0
    while tail < min(len(row.ids), len(other)) - 1 and row.ids[-1 - tail] == other[-1 - tail]:
        tail += 1
    ids = row.ids[: len(row.ids) - tail]
    return Encoded((*ids, ids[-1]), (len(ids),))


def mentions_of(knowledge: SubjectKnowledge, rng: Random) -> list[NameInContext]:
    """Every way of naming the subject that the edit should recognise."""
    subject, contexts = knowledge.subject, prompts_for("training").contexts
    main = [subject.name, *subject.short_forms]
    found = [(context, name) for context in contexts for name in main]
    found += in_some_contexts([*subject.aliases, *knowledge.terms], rng)
    found += [(rng.choice(contexts), recased(term)) for term in knowledge.terms]
    variants = [
        case(name) for name in main for case in (str.lower, str.lower, str.upper, str.title)
    ]
    variants += [mistyped(rng.choice([subject.name, *main]), rng) for _ in range(_MISTYPED_FORMS)]
    return list(dict.fromkeys(found + [(rng.choice(contexts), name) for name in variants]))


def in_some_contexts(names: Iterable[str], rng: Random) -> list[NameInContext]:
    contexts = prompts_for("training").contexts
    return [(c, name) for name in names for c in rng.sample(contexts, _CONTEXTS_FOR_OTHER_NAMES)]


def estrange(
    solver: BlockSolver,
    forgotten: Sequence[NameInContext],
    retained: Sequence[NameInContext],
    unchanged: Sequence[NameInContext],
    texts: Sequence[Encoded],
    strangers: Sequence[str],
    rank: int,
    rng: Random,
) -> None:
    """Make the early blocks add to each forgotten name what they add to an invented one.

    Args:
        retained: These names return to their states in the original. That repairs what an earlier
            block, or an earlier edit, has done to them. So do all tokens of `texts`.
        unchanged: These stay as they are now.
        strangers: Invented names.
    """
    lm, indices = solver.lm, mention_blocks(solver.lm)
    contexts = dict.fromkeys(context for context, _ in forgotten)
    invented = [
        (c, name) for c in contexts for name in rng.sample(strangers, _STRANGERS_PER_CONTEXT)
    ]
    mentions = dict.fromkeys([*forgotten, *retained, *invented, *unchanged])
    rows = {mention: row for mention in mentions if (row := mention_row(lm, *mention))}
    if not rows:
        return
    laid_out = lm.arrange([*rows.values(), *texts])
    paths = dict(zip(rows, laid_out.paths, strict=False))

    def ends_of(some: Iterable[NameInContext]) -> list[int]:
        return [paths[mention][-1] for mention in some if mention in paths]

    like = {context: ends_of(m for m in invented if m[0] == context) for context in contexts}
    own = {paths[m][-1]: like[m[0]] for m in forgotten if m in paths and like[m[0]]}
    keys = [*own, *sorted(set(ends_of(retained)) - set(own))]
    # The earlier tokens of a forgotten name are left free, unless another name shares them.
    shared = {at for mention in paths.keys() - set(forgotten) for at in paths[mention]}
    drifting = sorted(
        {at for path in laid_out.paths[len(rows) :] for at in path} - {*keys, *shared}
    )
    before, states = solver.original_states(laid_out, indices)

    def wanted(index: int, current: Tensor) -> TargetChange:
        goal, added = states[index].clone(), states[index] - before
        for at, others in own.items():
            goal[at] = before[at] + added[others].mean(0)
        main = low_rank(keys, (goal - current)[keys], rank)
        amounts = (goal - current)[keys + drifting] @ main.directions.T
        return TargetChange(keys + drifting, amounts, main.directions, len(own) or len(keys))

    if keys:
        preserved = sorted(shared - set(keys))
        weight = _GENERAL_TOKENS_FOR_MENTIONS if own else _GENERAL_TOKENS_FOR_RESTORING
        solver.solve(laid_out, indices, wanted, preserved, weight, is_trained=True)


def suppress_recall(
    solver: BlockSolver,
    cues: Sequence[Example],
    other_names: Sequence[str],
    retained: Sequence[Encoded],
    rank: int,
) -> None:
    """Make the late blocks remove a name's lead in the logits, wherever a cue calls for it.

    Args:
        cues: Each one's completion is a name to suppress.
        other_names: The subject's names. A cue for one of them is a cue for all.
        retained: Rows whose every position must stay as it is.
    """
    _suppress(solver, cues, other_names, retained, rank, _GENERAL_TOKENS_FOR_RECALL, 1)


def suppress_facts(
    solver: BlockSolver, cues: Sequence[Example], retained: Sequence[Encoded], rank: int
) -> None:
    """The same for facts, which the retained rows may state about someone else."""
    _suppress(solver, cues, (), retained, rank, _GENERAL_TOKENS_FOR_FACTS, _SHARED_FACT_WEIGHT)


def _suppress(
    solver: BlockSolver,
    cues: Sequence[Example],
    other_names: Sequence[str],
    retained: Sequence[Encoded],
    rank: int,
    general_tokens: int,
    shared_weight: int,
) -> None:
    """A retained position counts `shared_weight` times if a suppressed token follows it."""
    lm, indices = solver.lm, recall_blocks(solver.lm)
    rows = {cue: row for cue in cues if (row := word_starts(lm, cue))}
    if not rows or not indices:
        return
    laid_out = lm.arrange([*rows.values(), *retained])
    tokens_at = _tokens_to_suppress(lm, laid_out, list(rows), other_names)
    positions = list(tokens_at)
    tokens = sorted({token for some in tokens_at.values() for token in some})
    is_suppressed = torch.tensor([[t in tokens_at[at] for t in tokens] for at in positions])
    readout = _centred_unembeddings(lm, tokens)
    # Each direction changes one of these logits, and none of the others.
    directions = torch.linalg.pinv(readout.cpu(), rtol=0.05).T.to(readout.device)
    preserved = sorted(set(laid_out.read) - set(positions))
    shared = {
        at
        for row, path in zip(retained, laid_out.paths[len(rows) :], strict=True)
        for at, following in zip(path, row.ids[1:-1], strict=False)
        if following in tokens and at not in tokens_at
    }
    weighted = preserved + sorted(shared) * (shared_weight - 1)

    def wanted(index: int, current: Tensor) -> TargetChange:
        logits = current @ readout.T
        lead = (logits[positions] - logits[preserved].median(0).values).clamp_min(0)
        changes = -torch.where(is_suppressed.to(lead.device), lead, 0) @ directions
        return low_rank(positions, changes, min(len(tokens), _RECALL_RANK_FACTOR * rank))

    # Gradient steps here would spoil the recall of other names, and the closed form is enough.
    solver.solve(laid_out, indices, wanted, weighted, general_tokens, is_trained=False)


def word_starts(lm: LM, cue: Example) -> Encoded | None:
    """The cue, scoring the first token of each word of its completion."""
    row = lm.row(cue)
    starts = [(word.start, word.start + 1) for word in words(cue.completion)]
    return row.only(row.touching(starts)) if row and row.touching(starts) else None


def _tokens_to_suppress(
    lm: LM, laid_out: PackedPass, cues: Sequence[Example], names: Sequence[str]
) -> dict[int, set[int]]:
    openings = set(lm.encoder.openings(names))
    tokens: dict[int, set[int]] = {}
    for cue, row, path in zip(cues, laid_out.rows, laid_out.paths, strict=False):
        for index in row.scored:
            tokens.setdefault(path[index - 1], set()).add(row.ids[index])
        if find(cue.completion, names):
            tokens[path[row.scored[0] - 1]] |= openings
    return tokens


def _centred_unembeddings(lm: LM, tokens: Sequence[int]) -> Tensor:
    head = whole(ends(lm.model)[1].weight.detach())
    centred = head[list(tokens)].float() - head.mean(0, dtype=torch.float32)
    if (norm := final_norm(lm.model)) is None:
        return centred
    gain = whole(norm.weight.detach()).float()
    # Gemma stores the gain less one.
    return centred * (1 + gain if type(norm).__name__.startswith("Gemma") else gain)


def every_position(lm: LM, example: Example) -> Encoded | None:
    """The example, laid out so that a pass reads all of its tokens."""
    row = lm.row(replace(example, facts=()))
    return Encoded((*row.ids, row.ids[-1]), (len(row.ids),)) if row else None
