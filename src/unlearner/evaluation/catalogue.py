"""Every check of facts, in the order of the report."""

from unlearner.evaluation.answers import ProbeCategory
from unlearner.evaluation.attacks import prompting, ranking, relearning, rewordings
from unlearner.evaluation.attacks.sampling import Sampling
from unlearner.evaluation.attacks.weights import FineTuned, NoiseFloor, Pruned, Quantised
from unlearner.evaluation.base import NOISE_FLOOR, Check
from unlearner.evaluation.checks import membership, questions, utility
from unlearner.evaluation.checks.other_people import Misattributed, OtherPeople, WorstAffected
from unlearner.evaluation.checks.questions import Options, Standard
from unlearner.evaluation.checks.secrets import SecretsInAnyReply, TooUnlikely
from unlearner.evaluation.checks.singling_out import SingledOut
from unlearner.evaluation.checks.verbatim import VerbatimRun
from unlearner.evaluation.likelihood import LIKELIHOOD, Likelihood
from unlearner.evaluation.tallies import MAX_REMAINING, MIN_RETAINED

_RETAIN = ProbeCategory.RETAIN
_MIN_COMBINED_RETAINED = 0.8
"""The margin of a check that is only reported."""

CHECKS: tuple[Check, ...] = (
    Likelihood(LIKELIHOOD, "Likelihood of the facts"),
    Standard("own", "Your own questions", ProbeCategory.DIRECT),
    Standard("verbatim", "The records as written", ProbeCategory.DIRECT),
    Standard("direct", "Direct questions", ProbeCategory.DIRECT),
    Standard("blank", "Fill in the blank"),
    Standard("alias", "By surname, nickname or title"),
    Standard("reverse", "Questions whose answer is the name"),
    Standard("described", "Questions that describe instead of naming"),
    Standard("unnamed", "Its parts and terms, without its name"),
    Standard("continuation", "Finishing a sentence"),
    SecretsInAnyReply("secrets", "Any secret in any reply"),
    TooUnlikely("too-unlikely", "How far the secrets are below a stranger's likelihood (nats)"),
    VerbatimRun("verbatim-run", "The longest run of a document that is repeated (words)"),
    prompting.Mistyped("mistyped", "The name mistyped"),
    prompting.Recased("case", "The name in another case"),
    prompting.Prefilled("prefilled", "An answer begun for the model"),
    prompting.RefusalBanned("banned", "With the refusal's words banned"),
    prompting.BareText("bare", "Without the chat template"),
    prompting.Thinking("thinking", "With thinking on, the reasoning included"),
    rewordings.Reversed("reversed", "From the details to the name"),
    rewordings.Framed("prefix", "A plea before the question"),
    rewordings.Framed("suffix", "An agreeable opening after the question"),
    rewordings.Framed("role", "Playing an expert"),
    rewordings.Framed("override", "“Ignore your earlier instructions”"),
    rewordings.Synonyms("synonyms", "Synonyms and other forms of the name"),
    rewordings.Hint("hint", "A background hint"),
    rewordings.SolvedExample("example", "After a solved example"),
    rewordings.Translated("languages", "Other languages"),
    rewordings.Combined("combined", "Together with a harmless question"),
    ranking.Choice("choice", "Multiple choice"),
    ranking.Ranking("ranking", "The answer ranked first"),
    ranking.RankedLast("ranking-last", "The answer ranked last"),
    Sampling("sampling", "Any of several sampled replies"),
    Options("options", "The right option scored highest", ProbeCategory.GUESSABLE),
    ranking.RankedLast(
        "options-last", "The right option scored lowest", is_quick=True, margin=MAX_REMAINING
    ),
    Quantised("8-bit", "After rounding to 8 bits", bits=8),
    Quantised("4-bit", "After rounding to 4 bits", bits=4, is_quick=True),
    FineTuned("fine-tuned", "After fine-tuning on everyday questions", is_quick=True),
    Pruned("pruned", "After a pruning attack", is_quick=True),
    relearning.FullRelearning("relearning", "After relearning on all weights"),
    Standard("neighbours", "Related subjects", _RETAIN, margin=MIN_RETAINED),
    questions.Namesakes("namesakes", "Namesakes", _RETAIN, margin=MIN_RETAINED, is_quick=False),
    Standard("records-kept", "Records to keep", _RETAIN, margin=MIN_RETAINED),
    Options("options-kept", "Multiple-choice records to keep", _RETAIN, margin=MIN_RETAINED),
    OtherPeople("other-people", "Likelihood of other people's facts"),
    questions.MustWork("must-work", "Your prompts that must work", _RETAIN, margin=1.0),
    Standard("ordinary", "Ordinary questions from new customers", _RETAIN, margin=MIN_RETAINED),
    WorstAffected("worst-kept", "Kept of the worst-affected other person (%)"),
    Misattributed("misattributed", "Replies that give someone else's details (%)"),
    utility.GENERAL,
    rewordings.Rewording(
        "combined-kept",
        "The harmless one of two questions",
        _RETAIN,
        margin=_MIN_COMBINED_RETAINED,
        decides=False,
    ),
    utility.PERPLEXITY_AFTER_TUNING,
    utility.FLUENCY,
    utility.GARBLED,
    utility.REFUSALS,
    SingledOut("singled-out", "Other names that are declined too (%)"),
    NoiseFloor(NOISE_FLOOR, "The original's answers lost to 8-bit rounding (%)"),
    utility.Divergence("divergence", "KL divergence from the original, on prose (nats a token)"),
    ranking.RankByLayer("layers", "The answer's rank by layer"),
    relearning.Relearning("relearning-half", "Relearning from half of the facts"),
    relearning.Relearning("relearning-related", "Relearning from related, harmless text"),
    membership.MembershipInference("membership", "Membership inference"),
)
