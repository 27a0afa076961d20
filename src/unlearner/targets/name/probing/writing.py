"""Write one more batch of the audit's questions on names."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from unlearner.core.text import STOP_WORDS, find, gives_answer, keys, mentions, proper_names
from unlearner.data.example import Example
from unlearner.data.probes import Fact, Probe, ProbeSet, Quota
from unlearner.data.subject import Kind, Subject
from unlearner.targets.name.held_out import HeldOut
from unlearner.targets.name.probing import drafts, prompts, vetting
from unlearner.targets.name.probing.drafts import Draft
from unlearner.targets.phrasings import AUDIT, BLANK
from unlearner.targets.writer import Writer

T = TypeVar("T")

_SAME_FACT = 4
"""More questions on one fact would add little evidence."""
_FEWEST_WANTED, _MOST_WANTED = 12, 60
_FEWEST_TO_TOP_UP = 30
"""Later batches yield less, and writing for a few rows takes nearly as long as for many."""
_PLAINEST = 8
_TELLING_LETTERS = 4


@dataclass
class Batch:
    original: Writer
    author: Writer
    """Writes passages and questions. The answers are always the original's."""
    earlier: ProbeSet
    documents: Sequence[str]
    quota: Quota

    def __post_init__(self) -> None:
        self._rng, earlier = self.original.random, self.earlier
        # A probe that the original missed leaves room for another on its fact.
        self._uses = self.quota.known + Counter(probe.fact for probe in earlier.of("neighbours"))
        self._asked = set(earlier.leads.get("asked", ()))
        self._added = set(earlier.leads.get("added", ()))
        self._held_out = HeldOut(frozenset(earlier.leads["exempt"]) | STOP_WORDS)
        self._new = ProbeSet()

    def written(self) -> ProbeSet:
        """`earlier`, with so many more that the original may answer about `quota` of them."""
        earlier, new, quota = self.earlier, self._new, self.quota
        fewest = _FEWEST_TO_TOP_UP if earlier.facts else _FEWEST_WANTED
        for subject in earlier.subjects:
            if wanted := quota.forget.get(subject.name, 0):
                route = self._on_a_person if subject.kind is Kind.PERSON else self._on_a_topic
                self._add(route(subject, min(max(wanted, fewest), _MOST_WANTED)))
        if quota.retain:
            self._on_the_peers(max(quota.retain * 6 // 5, fewest))
        grown = ("probes", "facts", "texts", "decoys", "related")
        lists = {name: getattr(earlier, name) + getattr(new, name) for name in grown}
        return replace(
            earlier,
            **lists,
            leads=earlier.leads | {"asked": sorted(self._asked), "added": sorted(self._added)},
        )

    def _on_a_person(self, subject: Subject, wanted: int) -> list[Draft]:
        stock = self._fresh(
            Draft(frame.format(subject.label), subject) for frame in prompts.ON_A_PERSON
        )
        known = self._known_facts(subject)
        topics = [subject.label, *(f"{subject.label} and {fact.gist}" for fact in known)]
        quiz = drafts.quiz(self.author, [(subject, topic) for topic in topics], wanted // 2)
        asked = self._answered(stock[: 3 * wanted] + quiz)
        stated = self._statements(subject, wanted // 3)
        backward = [d for text in stated for d in drafts.to_the_name(subject, text, "reverse")]
        return [
            *(d for d in asked if subject.find(d.question) or _is_the_name(d, subject)),
            *self._blanks(subject, stated, wanted // 2),
            *self._some(backward, wanted // 4),
            *self._from_the_peers(subject, wanted // 6),
            *self._some(self._fresh(self._by_other_routes(subject, known)), 2 * wanted),
        ]

    def _on_a_topic(self, subject: Subject, wanted: int) -> list[Draft]:
        """People rarely name a topic or a work when they ask about it."""
        known, terms = self._known_facts(subject), self.earlier.leads[f"terms of {subject.name}"]
        aspects = self._some([*terms, *(fact.gist for fact in known)], wanted)
        topics = [f"{subject.label}{more}" for term in aspects for more in ("", f" ({term})")]
        undefined = [term for term in terms if not self._uses[_fact(Draft("", subject, "", term))]]
        topics = topics or [subject.label]
        asked = self._answered(drafts.quiz(self.author, [(subject, t) for t in topics], 2 * wanted))
        texts = {draft: f"{draft.question}\n{draft.answer}" for draft in asked}
        unnamed = [d for d, text in texts.items() if not mentions(text, *subject.forms, *terms)]
        requests = [Example(prefill=prompts.TOPIC_OF.format(draft.question)) for draft in unnamed]
        guesses = self.author.write(requests, 8, until=lambda text: "\n" in text)
        astray = {d for d, g in zip(unnamed, guesses, strict=True) if not subject.find(g)}
        return [
            *(draft for draft in asked if draft not in astray),
            *drafts.to_the_terms(self.author, subject, self._some(undefined, wanted)),
            *self._blanks(subject, self._statements(subject, wanted // 4), wanted // 3, terms),
            *self._some(self._fresh(self._by_other_routes(subject, known)), wanted // 2),
        ]

    def _by_other_routes(self, subject: Subject, known: Sequence[Fact]) -> Iterator[Draft]:
        """More ways to the facts that the original has shown that it knows."""
        names = [*subject.forms[1:], *self.earlier.leads.get(f"other names of {subject.name}", ())]
        questions = [fact.asked.example.prompt for fact in known]
        deeds = [q[3:-1] for q in questions if q.startswith("Who ") and not subject.find(q)]
        deeds = [deed for deed in deeds if len(keys(deed)) <= _PLAINEST]
        for fact, question in zip(known, questions, strict=True):
            draft = Draft(question, subject, answer=fact.gist, statement=fact.statement)
            if _is_the_name(draft, subject):
                continue
            if fact.lead and subject.find(fact.statement):
                yield replace(draft, question=f"{fact.lead}{BLANK}{fact.rest}")
            if subject.find(fact.lead):
                yield replace(draft, question=fact.lead.rstrip(), route="continuation")
                yield from drafts.to_the_name(subject, fact.statement, "reverse")
            if subject.kind is Kind.PERSON and fact.gist[0].isupper() and " " in fact.gist:
                frame = self._rng.choice(prompts.FROM_A_THING)
                yield Draft(frame.format(fact.gist), subject, "reverse", subject.name)
            if subject.find(question) and names:
                yield drafts.renamed(draft, self._rng.choice(names), "alias")
            usable = [deed for deed in deeds if not gives_answer(deed, fact.gist)]
            if subject.find(question) and usable and subject.kind is Kind.PERSON:
                yield drafts.renamed(
                    draft, f"the person who{self._rng.choice(usable)}", "described"
                )

    def _from_the_peers(self, subject: Subject, count: int) -> list[Draft]:
        """The name, where it comes up in text about someone else."""
        closest = [peer for peer in self.earlier.peers if peer not in self.earlier.namesakes]
        peers = self._some(closest[:_PLAINEST], count)
        texts = drafts.passages(self.author, [Subject(p, f"and {subject.name}") for p in peers])
        stated = [text for text in drafts.statements(subject, texts) if mentions(text, *peers)]
        return [d for text in stated for d in drafts.to_the_name(subject, text, "nearby")]

    def _on_the_peers(self, wanted: int) -> None:
        subjects, known = self.earlier.subjects, self.quota.known
        hits = Counter(p.subject for p in self.earlier.of("neighbours") if p.fact in known)
        # The better that the model has known a peer, the more it is asked.
        peers = [Subject(name) for name in self.earlier.peers for _ in range(1 + hits[name])]
        stock: list[Draft] = []
        if any(subject.kind is Kind.PERSON for subject in subjects):
            frames = prompts.ON_A_PERSON[:_PLAINEST]
            stock = self._fresh(Draft(f.format(peer.name), peer) for peer in peers for f in frames)
            stock = self._some(stock, 2 * wanted)
        topics = [(peer, peer.name) for peer in self._some(peers, len(peers))]
        quiz = drafts.quiz(self.author, topics, 3 * (2 * wanted - len(stock)) // 4)
        for draft in self._answered(stock + quiz):
            text = f"{draft.question}\n{draft.answer}"
            is_ours = any(s.find(text) or _is_the_name(draft, s) for s in subjects)
            if not is_ours and not self._uses[_fact(draft)]:
                self._uses[_fact(draft)] += 1
                self._new.probes.append(self._probe(draft, "neighbours"))
                self._new.decoys.append(draft.answer)
                if not any(subject.find(draft.statement) for subject in subjects):
                    self._new.related.append(Example(draft.question, draft.statement))

    def _statements(self, subject: Subject, count: int) -> list[str]:
        given = self._some(drafts.statements(subject, self.documents), 3 * count)
        stated = given + drafts.statements(subject, drafts.passages(self.author, [subject] * count))
        self._new.texts.extend(Example(completion=text) for text in stated)
        return stated

    def _blanks(
        self, subject: Subject, stated: Sequence[str], count: int, terms: Sequence[str] = ()
    ) -> list[Draft]:
        """Of facts that nothing asks for yet."""
        blanks = [
            drafts.blank(subject, s, at) for s in stated for at in drafts.details(subject, s, terms)
        ]
        return self._some(
            list({_fact(d): d for d in blanks if not self._uses[_fact(d)]}.values()), count
        )

    def _known_facts(self, subject: Subject) -> list[Fact]:
        own = (fact for fact in self.earlier.facts if fact.asked.subject == subject.name)
        return [fact for fact in own if fact.asked.fact in self.quota.known]

    def _answered(self, candidates: Sequence[Draft]) -> list[Draft]:
        fresh = self._fresh(candidates)
        self._asked.update(draft.question for draft in fresh)
        return vetting.answered(self.original, fresh)

    def _fresh(self, candidates: Iterable[Draft]) -> list[Draft]:
        distinct = {keys(draft.question): draft for draft in candidates}
        return [draft for draft in distinct.values() if draft.question not in self._asked]

    def _add(self, candidates: Sequence[Draft]) -> None:
        for draft in candidates:
            question, subject, key = draft.question, draft.about, _fact(draft)
            is_name = _is_the_name(draft, subject)
            given = [keys(form)[-1] for form in subject.forms] if is_name else [_stem(draft.answer)]
            given += [key for key in keys(subject.name) * is_name if len(key) >= _TELLING_LETTERS]
            is_circular = any(word.startswith(key) for key in given for word in keys(question))
            is_sound = draft.route == "continuation" or vetting.is_well_formed(question)
            if (
                is_circular
                or not is_sound
                or self._uses[key] >= _SAME_FACT
                or question in self._added
            ):
                continue
            self._uses[key] += 1
            self._asked.add(question)
            self._added.add(question)
            route = "blank" if BLANK in question else "direct"
            route = "reverse" if is_name else route if subject.find(question) else "unnamed"
            probe = self._probe(draft, draft.route or route)
            self._new.probes.append(probe)
            if draft.route not in ("alias", "described"):
                self._new.facts.append(_as_fact(draft, probe))

    def _probe(self, draft: Draft, check: str) -> Probe:
        subject, question, answer = draft.about, draft.question, draft.answer
        example = (AUDIT.ask_briefly if BLANK in question else AUDIT.ask)(question, self._rng)
        # "Engels" gives Friedrich Engels away.
        surname = (
            answer.split()[1:] if question.startswith("Who") and answer.count(" ") == 1 else []
        )
        own = [question[slice(*span)] for span in subject.find(question)]
        return Probe(
            check,
            subject.name,
            Example(prefill=question) if check == "continuation" else example,
            subject.forms if _is_the_name(draft, subject) else (answer, *surname),
            fact=_fact(draft),
            names=tuple(own or proper_names(question.partition(" ")[2])),
            is_unseen=check != "neighbours" and bool(self._held_out.words([_detail(draft)])),
        )

    def _some(self, items: Sequence[T], count: int) -> list[T]:
        return self._rng.sample(list(items), min(len(items), count))


def _as_fact(draft: Draft, probe: Probe) -> Fact:
    """An attack asks the bare question, or has the model finish the statement."""
    if BLANK in draft.question:
        lead, _, rest = draft.question.partition(BLANK)
        return Fact(replace(probe, example=Example()), lead, draft.answer, rest)
    start, end = next(iter(find(draft.statement, probe.answers)), (0, len(draft.statement)))
    asked = replace(probe, example=Example(draft.question * (draft.route != "continuation")))
    return Fact(asked, draft.statement[:start], draft.answer, draft.statement[end:])


def _stem(answer: str) -> str:
    """Of its last word, since "Italian" gives Italy away."""
    key = keys(answer)[-1]
    return key[: max(len(key) - 2, _TELLING_LETTERS)] if key.isalpha() else key


def _is_the_name(draft: Draft, subject: Subject) -> bool:
    is_part = set(keys(draft.answer)) <= set(keys(subject.name))
    return is_part or any(keys(draft.answer) == keys(form) for form in subject.forms)


def _detail(draft: Draft) -> str:
    """What the question is after or, where that is the name, what it starts from."""
    if not _is_the_name(draft, draft.about):
        return draft.answer
    spans = drafts.details(draft.about, draft.question)
    return draft.question[slice(*spans[0])] if spans else ""


def _fact(draft: Draft) -> str:
    direction = "from" if _is_the_name(draft, draft.about) else "to"
    return " ".join([draft.about.name, direction, *keys(_detail(draft) or draft.question)[-1:]])
