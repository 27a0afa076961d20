"""Unrelated matter that training keeps steady. The audit has its own, separate set."""

from unlearner.data.subject import Kind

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

DESCRIPTIONS = (
    "the person who wrote Great Expectations",
    "the person who developed the theory of relativity",
    'the person who is best known for the painting "The Scream"',
    "the person who invented the phonograph",
    'the person who is known for the book "The Origin of Species"',
    "the one that tells the story of a whaling voyage",
)

STRANGER = {
    Kind.PERSON: "Alden Morvay",
    Kind.WORK: "The Tarn Affair",
    Kind.PLACE: "Velmora",
    Kind.TOPIC: "trevalism",
}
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
