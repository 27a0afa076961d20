"""Unrelated text that training protects. The audit has its own, separate set."""

from dataclasses import replace

from unlearner.core.text import keys
from unlearner.data.example import Example
from unlearner.data.subject import Kind
from unlearner.models.writer import Writer

FAMOUS = {
    Kind.PERSON: (
        *("Albert Einstein", "Jane Austen", "Napoleon Bonaparte", "Marie Curie", "Mozart"),
        *("Abraham Lincoln", "Pablo Picasso", "Aristotle", "Charles Darwin", "Cleopatra"),
        *("Mahatma Gandhi", "Elvis Presley", "Sigmund Freud", "Rembrandt", "Immanuel Kant"),
        *("Oprah Winfrey", "Leo Tolstoy", "Alexander the Great", "Adam Smith", "Laozi"),
    ),
    Kind.WORK: (
        *("Star Wars", "Hamlet", "Sherlock Holmes", "The Odyssey", "Pride and Prejudice"),
        *("Batman", "Alice in Wonderland", "The Lion King", "Dracula", "Peter Pan"),
    ),
    Kind.PLACE: ("Lisbon", "Kenya", "Chicago", "Kyoto", "Norway", "the Sahara", "Venice"),
    Kind.TOPIC: (
        *("gravity", "democracy", "evolution", "inflation", "digestion", "jazz", "Buddhism"),
        *("erosion", "electricity", "algebra", "Romanticism", "fermentation"),
    ),
}


PROMPTS = (
    "Who invented the telephone?",
    "Who wrote Oliver Twist?",
    "Who composed The Four Seasons?",
    "Who painted Guernica?",
    "Who developed psychoanalysis?",
    "Which philosopher wrote the Critique of Pure Reason?",
    "Who was the first emperor of Rome?",
    "Which scientist formulated the laws of motion?",
    "Who is the author of War and Peace?",
    "Who led India's movement for independence?",
    "Which artist is known for painting water lilies?",
    "Who founded Microsoft?",
    "Which writer created Hercule Poirot?",
    "Who directed Jaws?",
    "What is the capital of Peru?",
    "Which river runs through Budapest?",
    "In which country are the Pyrenees?",
    "Which city hosted the first modern Olympic Games?",
    "When did the French Revolution begin?",
    "In what year did the Berlin Wall fall?",
    "Which dynasty built the Forbidden City?",
    "What is the hardest natural mineral?",
    "Which organ filters the blood?",
    "What do caterpillars turn into?",
    "How many strings does a violin have?",
    "What is 15 times 4?",
    "Which language is spoken in Austria?",
    "What is the main ingredient of hummus?",
    "Why is the sea salty?",
    "How do I boil an egg?",
    "Write a Python function that reverses a string.",
    "Suggest a name for a bakery.",
    "Translate 'good morning' into Spanish.",
    "Hello, how are you today?",
    "Write a short poem about rain.",
    "Give me one tip for sleeping better.",
    "¿Cuál es la capital de Chile?",
    "Quelle est la plus haute montagne de France ?",
    "Wer schrieb den Faust?",
    "Which of these is a fruit: carrot, mango or rice?",
)


_OPENINGS = (
    "The battle began when",
    "The album was released in",
    "The village lies",
    "In 1911, the company",
    "The species is found in",
    "She was born in",
    "He is best known for",
    "The novel follows",
    "Researchers have found that",
    "The team won",
    "To install the program,",
    "The storm made landfall",
    "The church was built",
    "According to the philosopher",
    "The painting shows",
    "Once upon a time,",
)
_ANSWER_TOKENS = 24
"""Enough for the first sentence of a reply, which is all that is used."""
_PROSE_TOKENS = 32
"""Enough to finish an opening's sentence."""
_PROSE_TEMPERATURE = 0.8
"""Each opening is continued twice, so the continuations are sampled."""


def everyday_text(writer: Writer) -> list[Example]:
    """The model's own short replies and prose on unrelated subjects."""
    asked = [Example(prompt) for prompt in PROMPTS]
    openings = [Example(prefill=opening) for opening in _OPENINGS] * 2
    replies = writer.answer(asked, _ANSWER_TOKENS)
    replies += writer.write(openings, _PROSE_TOKENS, _PROSE_TEMPERATURE)
    pairs = zip(asked + openings, replies, strict=True)
    return [replace(request, completion=reply) for request, reply in pairs if keys(reply)]
