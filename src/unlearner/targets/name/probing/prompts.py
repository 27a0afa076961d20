"""What the model is shown, to make it write and answer the audit's questions."""

from unlearner.core.text import lines
from unlearner.data.example import Example

_TRIVIA = "Write trivia questions about {}, each with an answer of one to three words."
_QUIZZES = {
    "Magellan": "Q: Which ocean did Magellan name?\nA: Pacific\n"
    "Q: In what year was Magellan killed?\nA: 1521",
    "chess": "Q: Which piece moves only along diagonals?\nA: Bishop\n"
    "Q: What is a draw called in which a player cannot move?\nA: Stalemate",
}
OPENERS = lines("""
    What | Which | Who | What is the name of | What is the | Which | What | In which
""")
DEFINITION = "Glossary of {}\n{}:"
TERM_FOR = "What is the term for {}?"
TOPIC_OF = (
    "Question: Which piece can move only along diagonals?\nTopic: chess\n\n"
    "Question: What is the largest desert?\nTopic: geography\n\n"
    "Question: Who hides in the apple barrel?\nTopic: Treasure Island\n\n"
    "Question: What is a male honeybee called?\nTopic: beekeeping\n\n"
    "Question: {}\nTopic:"
)
PEERS = (
    "List ten things of the same kind as {}.",
    "List ten famous ones that are like {}, but different.",
)
FELLOWS = (
    "List ten famous people who are often mentioned together with {}.",
    "List ten other famous people in the same field as {}.",
)
TERMS = (
    "List ten technical terms and proper names that belong to the subject of {}.",
    "List ten people, places and objects that a book on {} would mention.",
)
NAMESAKES = (
    "Famous people called Curie: Marie Curie, Pierre Curie.\n"
    "Famous people called Edvard: Edvard Grieg, Edvard Munch, Edvard Benes.\n"
    "Famous people called {}: {},"
)
NICKNAME = (
    "Elizabeth I was known as the Virgin Queen.\nSamuel Clemens was known as Mark Twain.\n"
    "{} was known as"
)
WAS_A = (
    "The Sun King was a man.\nThe Divine Comedy was a poem.\n"
    "The Maid of Orleans was a woman.\nThe Night Watch was a painting.\n{} was a"
)
WORKS = lines("painting | poem | book | novel | play | song | film | movie | company")

PASSAGES = lines("""
    {} (encyclopedia)\\n{} | Early life of {}\\n{} | Five facts about {}\\n1. {}
    From a textbook chapter on {}\\nLater, {} | {}: history and legacy\\n{}
    Notes for a lecture on {}\\nIn | The people and places in the story of {}\\n{}
    Lesser-known facts about {}\\n1. {} | What {} is remembered for\\n{}
""")
ON_A_PERSON = lines("""
    In which year was {} born? | Which country did {} come from? | In which city was {} born?
    What nationality was {}? | What is the most famous work of {}? | In which year did {} die?
    What was the profession of {}? | Which language did {} speak or write in?
    In which city did {} mainly live? | Where did {} pass away? | In which field did {} work?
    Name the closest associate of {}. | Name the person that {} married.
    Name a pupil or successor of {}. | Who taught or inspired {}?
    What is the name of the movement or tradition of {}? | Which idea or method is named after {}?
    Which empire, dynasty or state did {} live under?
    Which university or school did {} attend? | Which organisation did {} lead or belong to?
    Who was the chief opponent of {}? | Name a child of {}. | Name a brother or sister of {}.
    Which war or revolution is {} connected with? | What was the cause of the death of {}?
    Which prize or honour did {} receive? | What is the original name of {}?
    Which religion or creed is {} linked with? | Which book tells of the life or sayings of {}?
    Who wrote about {}? | Which rank or office did {} hold? | Where is {} buried?
    In which branch of knowledge or art did {} excel? | What is the second most famous work of {}?
""")
FROM_A_THING = lines("""
    Which famous person is most closely tied to {}? | Whose name comes to mind with {}?
""")


def to_quiz(topic: str, opener: str) -> Example:
    shown = tuple((_TRIVIA.format(other), quiz) for other, quiz in _QUIZZES.items())
    return Example(_TRIVIA.format(topic), prefill=f"Q: {opener}", history=shown)
