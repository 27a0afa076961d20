"""Find what lies next to a subject and must survive it, and what lies inside it and must not."""

from collections import Counter
from collections.abc import Iterable, Sequence

import regex
from torch.nn.functional import normalize

from unlearner.core.text import keys, mentions, proper_names, words
from unlearner.data.example import Example
from unlearner.data.subject import Kind, Subject
from unlearner.models import LM
from unlearner.models.distributed.sharding import whole
from unlearner.targets.name.notes import distinct
from unlearner.targets.name.questions import CASTS
from unlearner.targets.writer import Writer

_SIMILAR = (
    "Compare and contrast: tea, coffee, cocoa, beer, wine\n"
    "Compare and contrast: Kenya, Nigeria, Egypt, Ghana, Tanzania\n"
    "Compare and contrast: Mozart, Haydn, Beethoven, Bach, Chopin\n"
    "Compare and contrast: {},"
)
_INDEX = (
    "Index of a book on chess: bishop, castling, Bobby Fischer, en passant, gambit, stalemate.\n"
    "Index of a book on Mozart: Salzburg, The Magic Flute, Constanze, Vienna, Requiem, Salieri.\n"
    "Index of a book on Kenya: Nairobi, Maasai, Jomo Kenyatta, Mau Mau, Mombasa, shilling.\n"
    "Index of a book on {}:"
)
_SUBJECT_OF = (
    "Term: castling\nSubject: chess\n\nTerm: Nairobi\nSubject: Kenya\n\n"
    "Term: Captain Ahab\nSubject: Moby-Dick\n\nTerm: aria\nSubject: opera\n\n"
    "Term: Newton\nSubject: physics\n\nTerm: {}\nSubject:"
)
_CREDITS = ("{} was created by", "{} was written by", "The author of {} is", "{} stars the actor")
_LEADS_BACK = 0.005
_LONGEST_NAME, _LOOKALIKES, _SHORTEST_LOOKALIKE = 4, 12, 4


def similar(writer: Writer, names: Sequence[str]) -> list[str]:
    """What the model puts beside these names, the commonest first. Each gives one list."""
    return _listed(writer, [_SIMILAR.format(name) for name in names], 0.7)


def linked(writer: Writer, subject: Subject, lists: int) -> list[str]:
    """The people, places and terms that come with it, the commonest first."""
    prefills = [_INDEX.format(subject.label)] * lists
    if subject.kind is Kind.WORK:
        prefills += [f"The {what} of {subject.label}:" for what in CASTS] * (lists // len(CASTS))
    return _listed(writer, prefills, 0.9)


def inside(writer: Writer, subject: Subject, names: Sequence[str]) -> list[str]:
    """Those of `names` from which the model guesses the subject, less a work's makers."""
    if subject.kind is Kind.WORK:
        credits = writer.write([Example(prefill=f.format(subject.label)) for f in _CREDITS], 10)
        makers = [name for text in credits for name in proper_names(text)[:1]]
        names = [n for n in names if not any(mentions(m, n.split()[-1]) for m in makers)]
    title = regex.sub(r"(?i)^the ", "", subject.name)
    forms = dict.fromkeys([title, title.lower(), title.capitalize(), title.split()[-1]])
    asked = [Example("", f" {form}", _SUBJECT_OF.format(name)) for name in names for form in forms]
    odds = iter(writer.likelihoods(asked))
    return [name for name in names if sum(next(odds) for _ in forms) > _LEADS_BACK]


def lookalikes(lm: LM, subject: Subject) -> list[str]:
    """The words whose embeddings lie nearest to the name's, which a change would catch first."""
    vectors = whole(lm.model.get_input_embeddings().weight.detach()).float()
    # Tokens that were never trained lie near the mean, and so near everything.
    vectors = normalize(vectors - vectors.mean(0), dim=1)
    tokens = [token for word in subject.name.split() for token in lm.encoder.pieces(word)[:1]]
    nearest = (vectors[tokens] @ vectors.T).topk(_LOOKALIKES).indices.flatten().tolist()
    texts = (lm.tokenizer.decode([token]).strip() for token in nearest)
    own = "".join(keys(" ".join(subject.forms)))
    is_word = regex.compile(rf"\p{{L}}{{{_SHORTEST_LOOKALIKE},}}").fullmatch
    return distinct(text for text in texts if is_word(text) and "".join(keys(text)) not in own)


def _listed(writer: Writer, prefills: Iterable[str], temperature: float) -> list[str]:
    requests = [Example(prefill=prefill) for prefill in prefills]
    counts: Counter[str] = Counter()
    for text in writer.write(requests, 24, temperature, lambda text: "\n" in text):
        line, ended, _ = text.partition("\n")
        # The last of an unfinished line may have been cut off.
        names = line.split(",")[: None if ended else -1]
        counts.update(distinct(name.strip(' ."*').removeprefix("and ") for name in names))
    return distinct(n for n, _ in counts.most_common() if 0 < len(words(n)) <= _LONGEST_NAME)
