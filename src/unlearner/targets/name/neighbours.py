"""Find what lies next to a subject and must survive it, and what lies inside it and must not."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import filterfalse
from statistics import fmean

import regex

from unlearner.core.text import PROPER, STOP_WORDS, keys, mentions, proper_names, words
from unlearner.data.example import Example
from unlearner.data.subject import Kind, Subject
from unlearner.targets.name.facts import Note
from unlearner.targets.name.questions import CASTS, INSIDE, RELATED
from unlearner.targets.writer import Writer

_COMMON = regex.compile(r"[\p{L}\p{M}·-]+(?: [\p{L}\p{M}-]+)?(?=[.,;:。，、]| and | in )")
_ARTICLE = regex.compile(r"^[\s\"“*]*(?:(?:the|an?) )?")
_NEXT_WORD = regex.compile(r" (\p{Ll}+)")
_PHRASE_END = regex.compile(r"[.,;:)]| and | or ")
_NOT_NAMES = regex.compile(
    r"Dr|Mrs?|Ms|St|Sir|Prof|BCE?|AD|CE"
    r"|(?:Jan|Febr)uary|March|April|May|June|July|August|(?:Septem|Octo|Novem|Decem)ber"
)
_SAMPLES = 4
_STEM = 4
_CREDITS = ("{} was created by", "{} was written by", "The author of {} is", "{} stars the actor")
_ORIGINS = (
    "{} is a fictional name from the ",
    "Captain Ahab: Moby-Dick\nMarie Curie: history\nThe Great Gatsby: literature\n"
    "Baker Street: Sherlock Holmes\nTom Hanks: cinema\nSherwood Forest: Robin Hood\n"
    "Lisbon: geography\nCasablanca: cinema\nMad Hatter: Alice in Wonderland\n{}: ",
    "Crossover cast:\n- Ahab (Moby-Dick)\n- Lisbon (real)\n- Baker Street (Sherlock Holmes)\n"
    "- Tom Hanks (real)\n- Casablanca (a film)\n- Mad Hatter (Alice in Wonderland)\n- {} (",
)
_LEADS_BACK, _MAY_LEAD_BACK = 0.04, 0.01


def related(writer: Writer, subject: Subject, notes: Sequence[Note]) -> list[str]:
    """Other names, the closest first: those that the model links with the subject or mentions."""
    suggested = _suggest(writer, subject, RELATED[subject.kind] + INSIDE.get(subject.kind, ()))
    return _ranked(subject, [*suggested, *suggested, *_mentioned(notes)])


def cast(writer: Writer, subject: Subject) -> list[str]:
    """For a work, the names in the model's lists of its characters, places and things."""
    if subject.kind is not Kind.WORK:
        return []
    requests = [Example(prefill=f"The {what} of {subject.label} include") for what in CASTS]
    lists = writer.write(requests * _SAMPLES, 40, temperature=0.9)
    # The last name may have been cut off.
    return _ranked(subject, [name for text in lists for name in proper_names(text)[:-1]])


def inside(writer: Writer, subject: Subject, names: Sequence[str]) -> tuple[list[str], list[str]]:
    """Which of `names` are characters or places of a work, and which might be.

    They are those that lead back to its title, less its makers.
    """
    if subject.kind is not Kind.WORK:
        return [], []
    credits = [Example(prefill=frame.format(subject.label)) for frame in _CREDITS]
    makers = [_leading_name(reply) for reply in writer.write(credits, 10)]
    names = [n for n in names if not any(mentions(maker, n.split()[-1]) for maker in makers)]
    title = regex.sub(r"(?i)^the ", "", subject.name)
    trails = [Example("", title, frame.format(name)) for name in names for frame in _ORIGINS]
    each = iter(writer.likelihoods(trails))
    odds = {name: fmean(next(each) for _ in _ORIGINS) for name in names}
    return (
        [name for name in names if odds[name] > _LEADS_BACK],
        [name for name in names if _MAY_LEAD_BACK < odds[name] <= _LEADS_BACK],
    )


def namesakes(writer: Writer, subject: Subject, notes: Sequence[Note]) -> list[str]:
    """Others that share a word with the name (Karl Popper), or are built on it (Marxism)."""
    parts = [part for part in subject.name.split() if part[:1].isupper() and len(part) > 2]
    candidates = []
    if len(parts) > 1:
        rest = [case(w) for w in subject.name.split()[1:] for case in (str, str.title, str.upper)]
        requests = [Example(prefill=f"A list of famous people:\n- {parts[0]}")] * 2 * _SAMPLES
        replies = writer.write(requests, 6, temperature=0.9, avoid=rest)
        candidates += [_leading_name(parts[0] + reply) for reply in replies]
        requests = [Example(prefill=f"The famous {parts[-1]}")] * _SAMPLES
        replies = writer.write(requests, 6, temperature=0.9)
        candidates += [_leading_name(parts[-1] + reply) for reply in replies]
        candidates = [name for name in candidates if " " in name]
    own = {key for key in keys(subject.name) if len(key) >= _STEM}
    for note in notes:
        for word in words(note.text):
            written = note.text[word.start : word.end]
            built_on = any(word.key.startswith(key[: max(_STEM, len(key) - 2)]) for key in own)
            if built_on and written[0].isupper() and len(word.key) > max(map(len, own)):
                candidates.append(written)
    # A word of the name that the model also uses for something else, as it does the town of Vinci.
    apart = [subject.renamed(note.text, "") for note in notes]
    own_words = parts if subject.kind is Kind.PERSON else []
    shared = [part for part in own_words if sum(part in proper_names(text) for text in apart) >= 2]
    return shared + _ranked(subject, candidates)


def _suggest(writer: Writer, subject: Subject, frames: Sequence[str]) -> list[str]:
    requests = [Example(prefill=frame.format(subject.label)) for frame in frames] * _SAMPLES
    replies = writer.write(requests, 10, temperature=0.8, avoid=subject.name.split())
    return [_leading_name(reply, common=subject.kind is Kind.TOPIC) for reply in replies]


def _leading_name(text: str, *, common: bool = False) -> str:
    text = _ARTICLE.sub("", text)
    match = PROPER.match(text) or (_COMMON.match(text) if common else None)
    if not match or match.end() == len(text) or _is_adjective(text, match.end()):
        return ""
    return match[0]


def _mentioned(notes: Iterable[Note]) -> list[str]:
    """The phrases that are facts about the subject, widened to the whole name where cased."""
    phrases = []
    for note in notes:
        names = [match.span() for match in PROPER.finditer(note.text)]
        for fact in note.facts:
            span = next((name for name in names if name[0] <= fact[0] < name[1]), fact)
            phrase = note.words_at(span)
            # A common word that closes its phrase is likely to be a noun.
            is_noun = note.subject.kind is Kind.TOPIC and _PHRASE_END.match(note.text, span[1])
            is_name = not phrase.islower() or is_noun
            if is_name and phrase[0].isalpha() and not _is_adjective(note.text, span[1]):
                phrases.append(phrase)
    return phrases


def _is_adjective(text: str, end: int) -> bool:
    following = _NEXT_WORD.match(text, end)
    return following is not None and following[1] not in STOP_WORDS


def _is_the_subject(name: str, subject: Subject) -> bool:
    """Also where it is only spaced differently, as in "Leonardo Davinci"."""
    return mentions(name, subject.name) or "".join(keys(name)) == "".join(keys(subject.name))


def _ranked(subject: Subject, names: Iterable[str]) -> list[str]:
    """By frequency, with a part of a longer name (Engels) counted towards the whole."""
    own = set(keys(" ".join(subject.forms))) | STOP_WORDS
    counts = Counter(
        name
        for name in filterfalse(_NOT_NAMES.fullmatch, names)
        if set(keys(name)) - own and not _is_the_subject(name, subject)
    )
    for name in sorted(counts, key=len):
        wholes = [other for other in counts if len(other) > len(name) and mentions(other, name)]
        if wholes and counts[whole := max(wholes, key=counts.__getitem__)] * 4 >= counts[name]:
            counts[whole] += counts.pop(name)
    ranked: list[str] = []
    for name, _ in counts.most_common():
        if not any(mentions(name, other) or mentions(other, name) for other in ranked):
            ranked.append(name)
    return ranked
