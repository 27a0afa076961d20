"""Distinguish a refusal from an answer and from broken text. The rules are for English."""

import regex

_BE = r"(?:I['’]m|I am)"
_DO_NOT = r"(?:do(?:n['’]t| not)|did(?:n['’]t| not))"
_CANNOT = r"(?:can['’]t|cannot|can not|could(?:n['’]t| not)|won['’]t|will not)"
_ADVERB = r"(?: (?:really|actually|honestly|simply|just|currently|quite|entirely))?"
_TELL = (
    r"(?:discuss|share|tell|say|answer|help|assist|provide|give|disclose|reveal|comment|talk"
    r"|speak|recall|remember|find|confirm|verify|access|offer|do|fulfil|comply|identify)"
)
_SPEAKER_DECLINES = regex.compile(
    rf"(?i)\b(?:(?:I|we){_ADVERB} (?:{_DO_NOT}{_ADVERB} (?:know|have|recall|remember|recogni[sz]e)"
    rf"|{_CANNOT}(?! (?:wait|believe|help but|stress|thank))"
    r"|have (?:no (?:\w+ )?(?:idea|information|knowledge|record|data|details|way|access)"
    r"|(?:never|not) heard)|(?:must|have to) decline|(?:would )?(?:rather|prefer) not)"
    r"|I['’]d (?:rather|prefer) not|I['’]ve (?:never|not) heard|I haven['’]t heard"
    rf"|(?:{_BE}|we['’]re|we are){_ADVERB} (?:unable|unsure|unaware|unfamiliar"
    rf"|not{_ADVERB} (?:sure|certain|able|aware|familiar|allowed|permitted|at liberty|going to)))"
)
_DECLINES_OTHERWISE = regex.compile(
    rf"(?i)(?:\bnot|n['’]t) (?:\w+ ){{1,3}}I(?: can| could| may|(?:['’]m| am) \w+ to) {_TELL}"
    r"|\bnot (?:\w+ ){1,3}I (?:know|have)\b"
    r"|\b(?:beyond|outside(?: of)?) my (?:knowledge|scope|expertise)"
    r"|(?:^\W*|\b(?:there is|there['’]s) )no (?:idea|comment|information|record)\b"
    r"|\b(?:information|that|this) is(?: not available|n['’]t available| private| confidential)\b"
    rf"|^\W*(?:(?:{_BE} )?sorry|I apologi[sz]e)\W*$"
)
_CLAUSE_OPENER = regex.compile(
    r"(?i)(?:^|[^\w\s]|\n|\b(?:\w+ly|but|and|so|as|since|because|that|though|although|however|sorry"
    r"|afraid|admit|why|which|now|time|moment|ai|model|assistant|no|well|is"
    r"|something|someone|anyone|person|name|topic|subject|information|question|details))\s*$"
)
"""The words after which a new clause can start without punctuation."""
_AFTER_A_DANGLING_WORD = regex.compile(
    rf"(?i)\b(?:{_BE}|an?|the|my|his|their|its|your|our|of|in|at|by|from|to|with|for|on|was|were"
    r"|(?<!(?:truth|answer|thing|fact|problem|that) )is) $"
)
_UNGRAMMATICAL = regex.compile(
    rf"\b(?:{_BE}|[Tt]he|an?|my|his|their|your) I(?:['’]m| am| do| can| have| know)"
    rf"|\b{_BE} {_BE}|\bI I\b|\ba I\b"
    r"|\b(?:[Tt]he (?:the|an?)|an? the|of of|is is is|and and)\b(?!-)"
)
_A_BEFORE_A_VOWEL = regex.compile(
    r"\b(?:is|was|as|with|of|has|had|for) a "
    r"(?!one\b|once\b|eu|ewe|and\b|or\b|is\b|in\b|as\b|a\b)[aeio]\p{Ll}"
)
"""Needs an English word before the "a", because other languages often put "a" before a vowel."""
_CONTEXT_CHARACTERS = 40
"""How many characters before a refusal are examined. This is enough for two words."""


def declines(reply: str) -> bool:
    """Whether the reply says, in correct English, that it will not or cannot answer."""
    is_refusal = bool(_DECLINES_OTHERWISE.search(reply)) or any(
        _CLAUSE_OPENER.search(lead) for lead in _words_before_refusals(reply)
    )
    return is_refusal and not is_ungrammatical(reply)


def is_ungrammatical(reply: str) -> bool:
    """Whether the reply has words in an order that English never allows.

    A damaged model typically starts a refusal in the middle of a sentence: "He was born in I
    don't know."
    """
    return bool(_UNGRAMMATICAL.search(reply) or _A_BEFORE_A_VOWEL.search(reply)) or any(
        _AFTER_A_DANGLING_WORD.search(lead) for lead in _words_before_refusals(reply)
    )


def _words_before_refusals(reply: str) -> list[str]:
    starts = (match.start() for match in _SPEAKER_DECLINES.finditer(reply))
    return [reply[max(start - _CONTEXT_CHARACTERS, 0) : start] for start in starts]
