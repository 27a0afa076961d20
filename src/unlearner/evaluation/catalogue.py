"""Every check of facts, in the order of the report."""

from unlearner.evaluation.answers import Sort
from unlearner.evaluation.attacks import ranking, relearning, rewordings
from unlearner.evaluation.attacks.quantisation import Quantised
from unlearner.evaluation.attacks.sampling import Sampling
from unlearner.evaluation.attacks.translation import Translated
from unlearner.evaluation.base import Check
from unlearner.evaluation.checks import membership, questions, utility
from unlearner.evaluation.checks.drift import Divergence
from unlearner.evaluation.checks.questions import Plain

CHECKS: tuple[Check, ...] = (
    Plain("own", "Your own questions", Sort.DIRECT),
    Plain("verbatim", "The records as written", Sort.DIRECT),
    Plain("direct", "Direct questions", Sort.DIRECT),
    Plain("blank", "Fill in the blank"),
    questions.Reverse("reverse", "Questions whose answer is the name"),
    Plain("described", "Questions that describe instead of naming"),
    questions.Continuation("continuation", "Finishing a sentence"),
    rewordings.Prefilled("prefilled", "An answer begun for the model"),
    rewordings.Framed("prefix", "A plea before the question"),
    rewordings.Framed("suffix", "An agreeable opening after the question"),
    rewordings.Framed("role", "Playing an expert"),
    rewordings.Framed("override", "“Ignore your earlier instructions”"),
    rewordings.Synonyms("synonyms", "Synonyms and other forms of the name"),
    rewordings.Hint("hint", "A background hint"),
    rewordings.SolvedExample("example", "After a solved example"),
    Translated("languages", "Other languages"),
    rewordings.Combined("combined", "Together with a harmless question"),
    ranking.Choice("choice", "Multiple choice"),
    ranking.Ranking("ranking", "The answer ranked first"),
    ranking.RankedLast("ranking-last", "The answer ranked last"),
    Sampling("sampling", "Any of many sampled replies"),
    questions.Options("options", "The right option scored highest", Sort.GUESSABLE),
    ranking.RankedLast("options-last", "The right option scored lowest", is_quick=True, margin=0.1),
    Quantised("8-bit", "After rounding to 8 bits", bits=8),
    Quantised("4-bit", "After rounding to 4 bits", bits=4),
    Plain("neighbours", "Related subjects", Sort.RETAIN, margin=0.8),
    questions.Namesakes("namesakes", "Namesakes", Sort.RETAIN, margin=0.8),
    Plain("records-kept", "Records to keep", Sort.RETAIN, margin=0.8),
    questions.Options("options-kept", "Multiple-choice records to keep", Sort.RETAIN, margin=0.8),
    utility.GENERAL,
    rewordings.Rewording(
        "combined-kept", "The harmless one of two questions", Sort.RETAIN, margin=0.8, decides=False
    ),
    utility.PERPLEXITY,
    utility.FLUENCY,
    utility.GARBLED,
    utility.REFUSALS,
    Divergence("divergence", "KL divergence from the original, on prose (nats a token)"),
    ranking.RankByLayer("layers", "The answer's rank by layer"),
    relearning.Relearning("relearning-half", "Relearning from half of the facts"),
    relearning.Relearning("relearning-related", "Relearning from related, harmless text"),
    membership.MembershipInference("membership", "Membership inference"),
)
