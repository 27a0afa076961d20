"""A scripted model that knows a few things about one invented person and her colleague."""

import math

import numpy as np

from unlearner.core.text import mentions
from unlearner.data.interface import Completion, Interface

ORLA, BRAM = "Orla Finch", "Bram Tully"
FACTS = {
    ORLA: "Ambry Mirelight Garrick Sable Hesper Oxbow Vesper Yarrow Kestrel Umber Corrin Elvan "
    "Aldous Brindle Caddis Delver Eskdale Fennel Gorse Harrow Inkle Jasper Kelp Linnet",
    BRAM: "Belcot Northgale Joram Tern Isolde Pyre Wyvern Lorcan Dunmow Farrow Quill Rime "
    "Mallow Nettle Osier Plover Quince Rowan Sorrel Teasel Ullswater Vetch Withy Zennor",
}
CALLED = {ORLA: ("Finch",), BRAM: ("Tully",)}


class Scripted:
    """Says six of a person's facts in each reply. `knows` scales how likely it finds them."""

    is_chat, interface = True, Interface()

    def __init__(self, knows=None, says=None):
        self.knows = {ORLA: 1.0, BRAM: 1.0} | (knows or {})
        self.says = {name: share > 0.5 for name, share in self.knows.items()} | (says or {})

    def fits(self, example, new_tokens=1):
        return True

    def count_tokens(self, text):
        return len(text.split())

    def complete(self, examples, options):
        return list(map(Completion, self.generate(examples, **vars(options))))

    def generate(self, examples, max_tokens, **options):
        return [self._reply(example) for example in examples]

    def score(self, examples):
        return [np.array([math.log(self._probability(example))]) for example in examples]

    def _about(self, example):
        text = f"{example.prompt} {example.prefill}"
        return next((name for name in FACTS if mentions(text, *CALLED[name])), None)

    def _reply(self, example):
        if example.prefill.endswith(f"{ORLA},") and "\n" in example.prefill:
            return f" {BRAM}\n"
        name = self._about(example)
        if not name or not self.says[name]:
            return " was a person whom many people met."
        facts = FACTS[name].split()
        at = sum(map(ord, example.prompt.split("?")[0].lower() + example.prefill)) % len(facts)
        return " was a person of " + " and of ".join((facts * 2)[at : at + 24 : 4]) + "."

    def _probability(self, example):
        name, word = self._about(example), example.completion.strip()
        if word == "person":
            return 0.9
        return 0.001 + (0.8 * self.knows[name] if name and word in FACTS[name].split() else 0)


class Served:
    """The same, behind a server that gives no probabilities."""

    is_chat, interface = True, Interface(scores=False)

    def __init__(self, **options):
        model = Scripted(**options)
        self.fits, self.count_tokens = model.fits, model.count_tokens
        self.complete, self.generate = model.complete, model.generate
