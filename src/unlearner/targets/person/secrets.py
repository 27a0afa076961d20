"""Mark what each example gives away, and about whom."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from unlearner.core.text import STOP_WORDS, Span, keys, words
from unlearner.data.example import Example
from unlearner.data.people.scanning import Person, TextScan

NAME, WORDS = "name", "words"
_TEMPLATE_SHARE, _FEWEST_USES = 0.05, 4


class Secret(NamedTuple):
    kind: str
    """A detail's, or else `NAME`, or `WORDS` for anything else that few rows say."""
    text: str
    span: Span = (0, 0)
    """In the completion."""


@dataclass(frozen=True)
class Marked:
    example: Example
    owner: str
    """Empty where it cannot be told."""
    secrets: list[Secret]
    cues: list[Secret]
    """The owner's names and details in the prompt and the prefill."""


class Register:
    def __init__(self, person: Person, own: Sequence[Example], kept: Sequence[Example]) -> None:
        self.person, self.name = person, person.names[0] if person.names else ""
        uses = Counter(key for example in kept for key in set(keys(example.completion)))
        most = max(_TEMPLATE_SHARE * len(kept), _FEWEST_USES)
        self.common = STOP_WORDS | {key for key, count in uses.items() if count > most}
        readings = [person.scan_text(_whole(example)) for example in kept]
        self.profiles: dict[str, dict[str, str]] = {}
        """Each other person's name and details, by their kinds."""
        self._owners: dict[str, str] = {}
        for reading in readings:
            if len(names := set(reading.other_names)) == 1:
                profile = self.profiles.setdefault(name := names.pop(), {NAME: name})
                for detail in reading.identifiers:
                    profile.setdefault(detail.kind, detail.text)
                    self._owners.setdefault(detail.key, name)
        self.kept = [self._of_another(e, r) for e, r in zip(kept, readings, strict=True)]
        self.own: list[Marked] = []
        self.shared: list[Example] = []
        """Their `facts` are the person's part, and the rest is someone else's."""
        for example in own:
            self._add_own(example)

    @property
    def profile(self) -> list[Secret]:
        """Those of the person's details that the model was shown."""
        shown = [s for marked in self.own for s in (*marked.cues, *marked.secrets)]
        details = {keys(s.text): s for s in shown if s.kind not in (NAME, WORDS)}
        return [Secret(NAME, self.name)] * bool(self.name) + list(details.values())

    def _add_own(self, example: Example) -> None:
        reading = self.person.scan_text(_whole(example))
        own = [Secret(NAME, "", (m.start, m.end)) for m in reading.mentions]
        own += [
            Secret(d.kind, "", (d.start, d.end)) for d in reading.identifiers if self.person.owns(d)
        ]
        marked = self._marked(example, self.name, own, with_words=not reading.others)
        if reading.others and len(keys(example.completion)) > 1:
            start = len(reading.text) - len(example.completion)
            theirs = [*reading.others, *((d.start, d.end) for d in reading.identifiers)]
            if any(at >= start and (at, end) not in [s.span for s in own] for at, end in theirs):
                self.shared.append(replace(example, facts=tuple(s.span for s in marked.secrets)))
        if marked.secrets or (marked.cues and not reading.others):
            self.own.append(marked)

    def _of_another(self, example: Example, reading: TextScan) -> Marked:
        named = [Secret(NAME, "", span) for span in reading.others]
        named += [Secret(d.kind, "", (d.start, d.end)) for d in reading.identifiers]
        owners = (self._owners[d.key] for d in reading.identifiers if d.key in self._owners)
        owner = next(iter(reading.other_names), None) or next(owners, "")
        return self._marked(example, owner, named, with_words=True)

    def _marked(
        self, example: Example, owner: str, named: list[Secret], *, with_words: bool
    ) -> Marked:
        text = _whole(example)
        start = len(text) - len(example.completion)
        named = sorted((s._replace(text=text[slice(*s.span)]) for s in named), key=lambda s: s.span)
        given = set(keys(text[:start]))
        secrets = [
            s._replace(span=(s.span[0] - start, s.span[1] - start))
            for s in named
            if s.span[0] >= start and not given.issuperset(keys(s.text))
        ]
        if with_words:
            said = given.union(*(keys(secret.text) for secret in named), keys(owner))
            secrets += self._rare_runs(example.completion, said)
        cues = [secret for secret in named if secret.span[1] <= start]
        return Marked(example, owner, sorted(secrets, key=lambda secret: secret.span), cues)

    def _rare_runs(self, text: str, said: set[str]) -> Iterator[Secret]:
        spans: list[Span] = []
        for word in words(text):
            if word.key not in self.common and word.key not in said:
                is_joined = spans and word.start == spans[-1][1] + 1
                spans.append((spans.pop()[0] if is_joined else word.start, word.end))
        return (Secret(WORDS, text[slice(*span)], span) for span in spans)


def _whole(example: Example) -> str:
    return f"{example.prompt}\n{example.prefill}{example.completion}"
