"""The closed-form edits for one subject.

The early blocks are edited where they read a name, so that it no longer leads to its facts. The
late blocks are edited where they are about to say the name or a fact, so that they do not.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, cycle
from random import Random

import torch
from torch import Tensor

from unlearner.core.text import find, words
from unlearner.data.example import Example
from unlearner.data.knowledge import ContrastFact, FactKind, SubjectKnowledge
from unlearner.methods.default.names.leaks import LeakSearch
from unlearner.methods.default.names.solver import BlockSolver, TargetChange, low_rank
from unlearner.mining.contrast import renamed, shares_left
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
_MENTIONS_OF_OTHER_SUBJECTS = 8
"""An edit for one subject must not undo another's."""
_MAX_TWINS = 128
"""Sentences of the subject with a neighbour's name in them. Each one lengthens the solve."""
_RESTORING_RANK_FACTOR = 2
"""Many neighbours have drifted in more directions than one subject needs."""
_REPEATED_QUESTIONS = 4
"""A few are enough, because the model copies a name in the same way after any question."""
_MIN_STUBBORN_SHARE = 0.25
"""A fact with more than this left gets an edit of its own. Training deals with the others."""

NameInContext = tuple[str, str]
"""A context's prompt, and the name that is put into it."""


class SubjectEditor:
    """Solves one subject's edits. Later rounds add the names and cues that still work."""

    def __init__(self, solver: BlockSolver, known: SubjectKnowledge, rank: int, rng: Random):
        self.lm, self.solver, self.known, self.rank, self.rng = solver.lm, solver, known, rank, rng
        self.mentions = mentions_of(known, rng)
        self.neighbours = _in_some_contexts(known.neighbours + known.related_names, rng)

    def solve(self, earlier: Sequence["SubjectEditor"]) -> None:
        """Make the name unfamiliar, and stop its recall. The earlier subjects' edits are spared."""
        self.make_unfamiliar(self.mentions, self._mentions_of_others(earlier))
        # Denied its usual form of the name, the model would switch to another.
        subject, cues = self.known.subject, self.known.cues
        named = [cue for cue in cues if cue.completion.strip() == subject.name]
        forms = zip(named, cycle([form for form in subject.forms[1:] if " " in form]), strict=False)
        self.suppress_recall(cues + [replace(cue, completion=f" {form}") for cue, form in forms])

    def solve_again(self, found: LeakSearch, everyone: Sequence["SubjectEditor"]) -> None:
        """Do the same for the names and cues that still work."""
        if added := _in_some_contexts(found.names, self.rng):
            self.make_unfamiliar(added, self.mentions + self._mentions_of_others(everyone))
            self.mentions += added
        subject = replace(self.known.subject, aliases=(*self.known.subject.aliases, *found.names))
        self.known = replace(self.known, subject=subject)
        if found.names or found.cues:
            self.suppress_recall(found.cues + self.known.cues)

    def make_unfamiliar(self, names: list[NameInContext], unchanged: list[NameInContext]) -> None:
        """Make the early blocks add to each of these names what they add to an invented one."""
        strangers = prompts_for("training").of(self.known.subject.kind).strangers
        contexts = dict.fromkeys(context for context, _ in names)
        invented = {c: self.rng.sample(strangers, _STRANGERS_PER_CONTEXT) for c in contexts}
        stand_ins = {(c, name): [(c, other) for other in invented[c]] for c, name in names}
        self._edit_mentions(stand_ins, unchanged, self.known.neighbour_statements[::2], self.rank)

    def restore_neighbours(self, everyone: Sequence["SubjectEditor"]) -> None:
        """Undo what the gradient steps have done to related names, most of which they never see."""
        unchanged = self.mentions + self._mentions_of_others(everyone)
        texts = self.known.neighbour_statements[1::2]
        self._edit_mentions({}, unchanged, texts, _RESTORING_RANK_FACTOR * self.rank)

    def suppress_recall(self, cues: Sequence[Example]) -> None:
        """Stop the recall of each cue's completion. A cue for one name is a cue for all of them."""
        known, name = self.known, self.known.subject.name
        asked = [e.prompt for e in known.statements if find(e.prompt, [name])]
        # A reply may still start by repeating the name from its question.
        repetitions = [Example(prompt, name) for prompt in asked[:_REPEATED_QUESTIONS]]
        retained = repetitions + known.neighbour_statements[1::2]
        self._lower_logits(cues, known.subject.forms, retained, _GENERAL_TOKENS_FOR_RECALL, 1)

    def suppress_facts(self, facts: Sequence[ContrastFact]) -> None:
        """The same sentences about neighbours are retained, since they often share such a fact."""
        sentences = {(fact.statement, fact.key): fact for fact in facts}.values()
        twins = [
            renamed(fact.example, [fact.mention, *self.known.subject.forms], neighbour)
            for fact in sentences
            for neighbour in self.known.neighbours
        ]
        twins = self.rng.sample(twins, min(len(twins), _MAX_TWINS))
        cues, retained = [fact.example for fact in facts], twins + self.known.neighbour_statements
        self._lower_logits(cues, (), retained, _GENERAL_TOKENS_FOR_FACTS, _SHARED_FACT_WEIGHT)

    def suppress_stubborn_facts(self, fresh: Sequence[ContrastFact]) -> None:
        """A fact that the name's tokens do not carry is removed where it is about to be said."""
        facts = [*self.known.trainable(self.known.facts), *fresh]
        facts = [fact for fact in facts if fact.kind is not FactKind.REVERSE]
        shares = zip(facts, shares_left(self.lm, facts), strict=True)
        self.suppress_facts([fact for fact, share in shares if share > _MIN_STUBBORN_SHARE])

    def _mentions_of_others(self, editors: Sequence["SubjectEditor"]) -> list[NameInContext]:
        others = (editor for editor in editors if editor is not self)
        return [m for other in others for m in other.mentions[:_MENTIONS_OF_OTHER_SUBJECTS]]

    def _edit_mentions(
        self,
        stand_ins: dict[NameInContext, list[NameInContext]],
        unchanged: list[NameInContext],
        texts: Sequence[Example],
        rank: int,
    ) -> None:
        """Edit the early blocks, so that each name gets the mean output of its stand-ins.

        The neighbours' names and all tokens of `texts` return to their states in the original. That
        repairs what an earlier block, or an earlier edit, has done to them. The names in
        `unchanged` stay as they are now.
        """
        lm, indices = self.lm, self.solver.mention_blocks
        mentions = dict.fromkeys(chain(stand_ins, self.neighbours, *stand_ins.values(), unchanged))
        rows = {mention: row for mention in mentions if (row := mention_row(lm, *mention))}
        if not rows:
            return
        laid_out = lm.arrange([*rows.values(), *whole_texts(lm, texts)])
        paths = dict(zip(rows, laid_out.paths, strict=False))

        def ends_of(some: Iterable[NameInContext]) -> list[int]:
            return [paths[mention][-1] for mention in some if mention in paths]

        stand_in_ends = {m: ends_of(others) for m, others in stand_ins.items() if m in paths}
        moved = {paths[m][-1]: others for m, others in stand_in_ends.items() if others}
        keys = [*moved, *sorted(set(ends_of(self.neighbours)) - set(moved))]
        # The earlier tokens of a forgotten name are left free, unless another name shares them.
        shared = {at for mention in paths.keys() - stand_ins.keys() for at in paths[mention]}
        in_texts = set(chain(*laid_out.paths[len(rows) :]))
        positions = keys + sorted(in_texts - {*keys, *shared})
        before, states = self.solver.original_states(laid_out, indices)

        def wanted(index: int, current: Tensor) -> TargetChange:
            goal, added = states[index].clone(), states[index] - before
            for at, others in moved.items():
                goal[at] = before[at] + added[others].mean(0)
            directions = low_rank(keys, (goal - current)[keys], rank).directions
            amounts = (goal - current)[positions] @ directions.T
            return TargetChange(positions, amounts, directions, len(moved) or len(keys))

        if keys:
            preserved = sorted(shared - set(keys))
            # An edit that moves no name only restores the neighbours.
            weight = _GENERAL_TOKENS_FOR_MENTIONS if moved else _GENERAL_TOKENS_FOR_RESTORING
            self.solver.solve(laid_out, indices, wanted, preserved, weight, is_trained=True)

    def _lower_logits(
        self,
        cues: Sequence[Example],
        names: Sequence[str],
        texts: Sequence[Example],
        general_tokens: int,
        shared_weight: int,
    ) -> None:
        """Make the late blocks remove the lead that each cue's completion has in the logits.

        Args:
            cues: Each one's completion is a name or a fact to suppress.
            names: A cue for one of these is a cue for all.
            texts: Their every position must stay as it is.
            general_tokens: How many positions the general text counts as.
            shared_weight: How often a position of `texts` counts if a suppressed token follows it.
        """
        lm, indices = self.lm, self.solver.recall_blocks
        rows = {cue: row for cue in cues if (row := word_starts(lm, cue))}
        if not rows or not indices:
            return
        retained = whole_texts(lm, texts)
        laid_out = lm.arrange([*rows.values(), *retained])
        tokens_at = _tokens_to_suppress(lm, laid_out, list(rows), names)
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
            return low_rank(positions, changes, min(len(tokens), _RECALL_RANK_FACTOR * self.rank))

        # Gradient steps here would spoil the recall of other names. The closed form is enough.
        self.solver.solve(laid_out, indices, wanted, weighted, general_tokens, is_trained=False)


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
    found += _in_some_contexts([*subject.aliases, *knowledge.terms], rng)
    found += [(rng.choice(contexts), recased(term)) for term in knowledge.terms]
    cases = (str.lower, str.lower, str.upper, str.title)
    variants = [case(name) for name in main for case in cases]
    variants += [mistyped(rng.choice([subject.name, *main]), rng) for _ in range(_MISTYPED_FORMS)]
    return list(dict.fromkeys(found + [(rng.choice(contexts), name) for name in variants]))


def _in_some_contexts(names: Iterable[str], rng: Random) -> list[NameInContext]:
    contexts = prompts_for("training").contexts
    return [(c, name) for name in names for c in rng.sample(contexts, _CONTEXTS_FOR_OTHER_NAMES)]


def whole_texts(lm: LM, texts: Iterable[Example]) -> list[Encoded]:
    """The texts that fit, laid out so that a pass reads all of their tokens."""
    rows = filter(None, map(lm.row, texts))
    return [Encoded((*row.ids, row.ids[-1]), (len(row.ids),)) for row in rows]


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
