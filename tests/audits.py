"""Audits without the pipeline."""

from random import Random

from unlearner.core.progress import Progress
from unlearner.data.example import Example
from unlearner.data.probes import Probe
from unlearner.evaluation.catalogue import CHECKS
from unlearner.evaluation.evaluator import Evaluator
from unlearner.evaluation.replies import Grader
from unlearner.targets.records.keywords import KeyWords
from unlearner.targets.records.probes import from_records

BY_NAME = {check.name: check for check in CHECKS}


def evaluator(*names, depth="full", seed=0):
    """With no names, all the checks."""
    return Evaluator([BY_NAME[name] for name in names] or CHECKS, depth, seed, Progress())


def probe_set(forget, retain=()):
    return from_records(forget, retain, KeyWords(forget, retain), Random(0))


def audited(original, new, probes, audit=None):
    audit = audit or evaluator(depth="quick")
    return audit.judge(audit.measure(original, new, audit.baseline(original, probes)))


def label(reply, answers, key_words=()):
    probe = Probe("direct", "", Example(), tuple(answers), tuple(key_words))
    return Grader(probe).grade(reply).label
