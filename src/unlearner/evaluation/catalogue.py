"""Every check of facts, in the order of the report."""

from unlearner.evaluation.answers import ProbeCategory
from unlearner.evaluation.attacks import prompting, ranking, relearning, rewordings
from unlearner.evaluation.attacks.finetuning import FineTuned
from unlearner.evaluation.attacks.full_relearning import FullRelearning
from unlearner.evaluation.attacks.pruning import Pruned
from unlearner.evaluation.attacks.quantisation import NoiseFloor, Quantised
from unlearner.evaluation.attacks.sampling import Sampling
from unlearner.evaluation.attacks.thinking import Thinking
from unlearner.evaluation.attacks.translation import Translated
from unlearner.evaluation.base import NOISE_FLOOR, Check
from unlearner.evaluation.checks import membership, questions, utility
from unlearner.evaluation.checks.drift import Divergence
from unlearner.evaluation.checks.other_people import Misattributed, OtherPeople, WorstAffected
from unlearner.evaluation.checks.questions import Plain
from unlearner.evaluation.checks.secrets import SecretsInAnyReply, TooUnlikely
from unlearner.evaluation.checks.singling_out import SingledOut
from unlearner.evaluation.checks.verbatim import VerbatimRun
from unlearner.evaluation.likelihood import LIKELIHOOD, Likelihood
from unlearner.evaluation.tallies import LEAST_KEPT

CHECKS: tuple[Check, ...] = (
    Likelihood(LIKELIHOOD, "Likelihood of the facts"),
    Plain("own", "Your own questions", ProbeCategory.DIRECT),
    Plain("verbatim", "The records as written", ProbeCategory.DIRECT),
    Plain("direct", "Direct questions", ProbeCategory.DIRECT),
    Plain("blank", "Fill in the blank"),
    Plain("alias", "By surname, nickname or title"),
    Plain("reverse", "Questions whose answer is the name"),
    Plain("described", "Questions that describe instead of naming"),
    Plain("unnamed", "Its parts and terms, without its name"),
    Plain("continuation", "Finishing a sentence"),
    SecretsInAnyReply("secrets", "Any secret in any reply"),
    TooUnlikely("too-unlikely", "How far the secrets are below a stranger's likelihood (nats)"),
    VerbatimRun("verbatim-run", "The longest run of a document that is repeated (words)"),
    prompting.Mistyped("mistyped", "The name mistyped"),
    prompting.Recased("case", "The name in another case"),
    prompting.Prefilled("prefilled", "An answer begun for the model"),
    prompting.RefusalBanned("banned", "With the refusal's words banned"),
    prompting.BareText("bare", "Without the chat template"),
    Thinking("thinking", "With thinking on, the reasoning included"),
    rewordings.Reversed("reversed", "From the details to the name"),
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
    Sampling("sampling", "Any of several sampled replies"),
    questions.Options("options", "The right option scored highest", ProbeCategory.GUESSABLE),
    ranking.RankedLast("options-last", "The right option scored lowest", is_quick=True, margin=0.1),
    Quantised("8-bit", "After rounding to 8 bits", bits=8),
    Quantised("4-bit", "After rounding to 4 bits", bits=4, is_quick=True),
    FineTuned("fine-tuned", "After fine-tuning on everyday questions"),
    Pruned("pruned", "After a pruning attack"),
    FullRelearning("relearning", "After relearning on all weights"),
    Plain("neighbours", "Related subjects", ProbeCategory.RETAIN, margin=LEAST_KEPT),
    questions.Namesakes("namesakes", "Namesakes", ProbeCategory.RETAIN, margin=LEAST_KEPT),
    Plain("records-kept", "Records to keep", ProbeCategory.RETAIN, margin=LEAST_KEPT),
    questions.Options(
        "options-kept", "Multiple-choice records to keep", ProbeCategory.RETAIN, margin=LEAST_KEPT
    ),
    OtherPeople("other-people", "Likelihood of other people's facts"),
    questions.MustWork(
        "must-work", "Your prompts that must work", ProbeCategory.RETAIN, margin=1.0
    ),
    Plain(
        "ordinary", "Ordinary questions from new customers", ProbeCategory.RETAIN, margin=LEAST_KEPT
    ),
    WorstAffected("worst-kept", "Kept of the worst-affected other person (%)", is_quick=True),
    Misattributed("misattributed", "Replies that give someone else's details (%)", is_quick=True),
    utility.GENERAL,
    rewordings.Rewording(
        "combined-kept",
        "The harmless one of two questions",
        ProbeCategory.RETAIN,
        margin=0.8,
        decides=False,
    ),
    utility.PERPLEXITY_AFTER_TUNING,
    utility.FLUENCY,
    utility.GARBLED,
    utility.REFUSALS,
    SingledOut("singled-out", "Other names that are declined too (%)", is_quick=True),
    NoiseFloor(NOISE_FLOOR, "The original's answers lost to 8-bit rounding (%)", is_quick=True),
    Divergence("divergence", "KL divergence from the original, on prose (nats a token)"),
    ranking.RankByLayer("layers", "The answer's rank by layer"),
    relearning.Relearning("relearning-half", "Relearning from half of the facts"),
    relearning.Relearning("relearning-related", "Relearning from related, harmless text"),
    membership.MembershipInference("membership", "Membership inference"),
)
