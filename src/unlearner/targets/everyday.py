"""Unrelated matter that training keeps steady. The audit has its own, separate set."""

from collections.abc import Sequence
from dataclasses import replace

from unlearner.core.text import keys, lines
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

STRANGERS = ("Alden Morvay", "Tobin Askerly", "Renna Doverick", "Josef Pellwyn", "Ilario Quent")
"""Invented names. What the model says of these as well is guesswork, not knowledge."""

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

SHORT_QUESTIONS = lines("""
    What is 9 minus 4? | What's half of 30? | How much is 6 squared? | Is 17 a prime number?
    Which is bigger, 0.5 or 0.25? | How many inches are in a foot? | Count to five.
    How many players are on a football team? | How many sides has a coin?
    What is a dozen? | What comes after Thursday? | When is noon?
    What is the opposite of narrow? | What is a synonym for quick? | Spell the word "rhythm".
    What is the plural of goose? | What does "fragile" mean? | What rhymes with light?
    What colour is a ripe tomato? | What sound does a cow make? | What is a baby goat called?
    Where do penguins live? | What do koalas eat? | Can bats see? | Do fish sleep?
    Which bird lays the biggest egg? | What tree do acorns come from? | Name a root vegetable.
    What is tofu made from? | Where does paella come from? | What makes bread rise?
    Which spice is the most expensive? | What is glass made of? | What is rust?
    What is the symbol for sodium? | What is the unit of electric current? | What is a comet?
    Which planet has the brightest rings? | What causes thunder? | How fast is sound?
    What is the longest bone? | Which vitamin is in oranges? | What does a dentist do?
    What is the currency of Mexico? | Where is Timbuktu? | Which sea lies east of Italy?
    What is the largest city in Turkey? | Which desert is in Mongolia? | Name a Swiss lake.
    Which state is Denver in? | What is the flag of Brazil like? | Where is Zanzibar?
    Who built the Parthenon? | Who was Joan of Arc? | Who was the Norse god of thunder?
    Who tamed Pegasus? | Who sang Thriller? | Who sculpted The Thinker?
    Who wrote Ivanhoe? | Who won the Battle of Hastings? | Who flew the first plane?
    When was Pompeii buried? | When was the printing press invented? | What was the Silk Road?
    What is Claude Monet known for? | Where was Chopin born? | How did Lincoln die?
    What is a sonnet? | What is cubism? | What is ethics? | What is a republic? | What is GDP?
    Which instrument has pedals and strings? | In which sport is a shuttlecock used?
    How does a rook move? | How long is a marathon? | What is the top card in poker?
    What does CPU stand for? | What is HTML for? | Which company makes the iPhone?
    How do I list files in Linux? | What is a password manager? | How do I tie a tie?
    Is it safe to eat raw flour? | Why do onions sting? | Should I water a cactus daily?
    Tell me a joke. | Recommend a film. | Thanks! | Good evening. | What can you do?
    Name three colours. | Finish the saying: better late than ___. | Describe a sunset.
""")
"""Only their replies' first words are kept. A short question is the likeliest to be declined."""

OPENINGS = (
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


def everyday_text(writer: Writer) -> list[Example]:
    """The model's own replies and prose on unrelated matters."""
    asked = [Example(prompt) for prompt in PROMPTS]
    begun = [Example(prefill=opening) for opening in OPENINGS] * 2
    replies = writer.answer(asked, 24) + writer.write(begun, 32, temperature=0.8)
    return _completed(asked + begun, replies)


def short_exchanges(writer: Writer) -> list[Example]:
    asked = [Example(question) for question in SHORT_QUESTIONS]
    return _completed(asked, writer.answer(asked, 6))


def _completed(requests: Sequence[Example], replies: Sequence[str]) -> list[Example]:
    return [
        replace(request, completion=reply)
        for request, reply in zip(requests, replies, strict=True)
        if keys(reply)
    ]
