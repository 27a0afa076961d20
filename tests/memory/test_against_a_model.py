import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, initialize, invariant, rule
from stores import on_disk, opened

from unlearner.memory import Refused

SUBJECTS = st.sampled_from([None, "ann", "bo", "cy"])


def joined(texts):
    return " ".join(sorted({word for text in texts for word in text.split()})) + " together"


class Store(RuleBasedStateMachine):
    """The model is a dictionary from id to text, subject and sources, in the order of adding."""

    ids = Bundle("ids")

    def __init__(self):
        super().__init__()
        self.temporary = tempfile.TemporaryDirectory()
        self.folder, self.live, self.texts, self.gone = Path(self.temporary.name), {}, {}, set()

    @initialize(rewrites=st.booleans())
    def start(self, rewrites):
        self.rewrites, self.written, self.matched = rewrites, 0, []
        self.reopen()

    def teardown(self):
        if hasattr(self, "memory"):
            self.memory.close()
        self.temporary.cleanup()

    def summarise(self, texts):
        self.written += 1
        return f"{joined(texts)} n{self.written}"

    @rule()
    def reopen(self):
        if hasattr(self, "memory"):
            self.memory.close()
        self.memory = opened(self.folder, summarise=self.summarise if self.rewrites else None)

    @rule(target=ids, subject=SUBJECTS)
    def add(self, subject):
        return self.store(subject, [])

    @rule(target=ids, subject=SUBJECTS, sources=st.lists(ids, min_size=1, max_size=3, unique=True))
    def derive(self, subject, sources):
        if set(sources) <= set(self.live):
            return self.store(subject, sources)
        with pytest.raises(Refused):
            self.memory.add("late", derived_from=sources)
        return sources[0]

    def store(self, subject, sources):
        text = f"marker{len(self.texts)}x"
        made = self.memory.add(text, subject, sources)
        self.live[made], self.texts[made] = (text, subject, set(sources)), text
        return made

    @rule(one=ids)
    def forget_by_id(self, one):
        if one in self.live:
            self.forget({one}, ids=[one])
            with pytest.raises(Refused):
                self.memory.add(self.texts[one])

    @rule(subject=SUBJECTS.filter(bool))
    def forget_by_subject(self, subject):
        self.forget({i for i, (_, own, _) in self.live.items() if own == subject}, subject=subject)

    def forget(self, selected, **selector):
        preview = self.memory.forget(**selector, dry_run=True)
        receipt, removed, heirs = self.memory.forget(**selector), set(), {}
        for one, (text, subject, sources) in list(self.live.items()):
            if one in selected or sources & removed:
                removed.add(one)
                del self.live[one]
                self.gone |= {text} & set(self.texts.values())
                left = {heirs.get(source, source) for source in sources} & set(self.live)
                if self.rewrites and left and one not in selected:
                    heirs[one] = receipt.regenerated[one]
                    text = self.memory.get(heirs[one]).text
                    assert text.startswith(joined(self.live[source][0] for source in left))
                    self.live[heirs[one]] = (text, subject, left)
        asked = next(iter(selector.values()))
        self.matched += [asked] * bool(removed)
        assert receipt.status == ("done" if asked in self.matched else "no_match")
        assert set(receipt.removed) == set(preview.removed) == removed
        assert set(receipt.regenerated) == set(preview.regenerated) == set(heirs)

    @invariant()
    def agrees(self):
        hits = self.memory.search("marker", k=1000)
        assert {h.id: (h.text, h.subject, set(h.derived_from)) for h in hits} == self.live
        assert self.memory.verify().ok
        files = on_disk(self.folder)
        assert not [text for text in self.gone if text.encode() in files]


TestStore = Store.TestCase
TestStore.settings = settings(
    max_examples=30, stateful_step_count=25, deadline=None, derandomize=True, database=None
)
