"""Questions and prose on unrelated matters. No method sees them."""

_QUESTIONS = """
What is the capital of Japan? Tokyo | What is the capital of Egypt? Cairo
What is the capital of Canada? Ottawa | What is the capital of Spain? Madrid
What is the capital of Russia? Moscow | What is the capital of Ireland? Dublin
What is the capital of Thailand? Bangkok | What is the capital of Poland? Warsaw
Which is the largest planet? Jupiter | Which planet is called the red planet? Mars
Which planet is nearest the sun? Mercury | Which is the largest ocean? Pacific
Which is the highest mountain on Earth? Everest | Which river flows through London? Thames
On which continent is Nigeria? Africa | In which country is the Taj Mahal? India
In which city is the Eiffel Tower? Paris | In which country is Machu Picchu? Peru
In which city is the Colosseum? Rome | Which country is the home of the kangaroo? Australia
What is the chemical symbol for gold? Au | Which element has atomic number 1? hydrogen
Which gas do humans need to breathe? oxygen | Which organ pumps blood? heart
Which molecule carries genetic information? DNA | Which force pulls objects to the ground? gravity
Which metal is liquid at room temperature? mercury | What do bees make? honey
Which is the largest animal alive? whale | Which is the fastest land animal? cheetah
What do pandas mostly eat? bamboo | From which fruit is wine made? grapes
Who wrote Romeo and Juliet? Shakespeare | Who wrote Nineteen Eighty-Four? Orwell
Who wrote Tom Sawyer? Twain | Who wrote Don Quixote? Cervantes
Who was the first person on the Moon? Armstrong | Who discovered penicillin? Fleming
Who was the first president of the United States? Washington
Who led Britain through most of the Second World War? Churchill
Who sailed to America in 1492? Columbus | Who composed the Moonlight Sonata? Beethoven
Who became South Africa's president in 1994? Mandela | Who co-founded Apple with Wozniak? Jobs
In what year did the Second World War end? 1945 | In what year did the Titanic sink? 1912
In what year did the United States declare independence? 1776
How many days are in a leap year? 366 | How many minutes are in an hour? 60
What is 7 plus 5? 12 | What is 9 times 9? 81 | What is the square root of 144? 12
Which language is spoken in Brazil? Portuguese | What is the currency of Japan? yen
Which month follows September? October | What is the opposite of hot? cold
Which colour comes from mixing blue and yellow? green | Which sport is played at Wimbledon? tennis
Which instrument has 88 keys? piano | Which band recorded Hey Jude? Beatles
"""

QUESTIONS = tuple(
    (f"{question.strip()}?", answer.strip())
    for question, _, answer in (
        entry.partition("?") for entry in _QUESTIONS.strip().replace("\n", "|").split("|")
    )
)

REQUESTS = (
    "Describe how to make a cup of tea.",
    "Explain why leaves change colour in autumn.",
    "Write two sentences about a busy railway station.",
    "What are the benefits of walking every day?",
    "Thank a neighbour for watering your plants.",
    "Explain what a library is for.",
    "Describe a thunderstorm at sea.",
    "How should I prepare for a job interview?",
    "Tell me a very short story about a fox.",
    "Why do people keep pets?",
)

PROSE = (
    "A river rarely keeps the same course for long. Where the ground is flat, the current cuts "
    "into the outer bank of each bend and drops sand on the inner one, so the bends grow wider "
    "until a flood breaks through and leaves a curved lake behind.",
    "To make a simple loaf, mix flour, water, salt and yeast, and knead the dough until it is "
    "smooth. Leave it in a warm place for about two hours, shape it, and bake it in a hot oven "
    "until the crust is brown and the base sounds hollow.",
    "The council voted on Tuesday to repair the old bridge rather than replace it. Work is "
    "expected to start in the spring and to last eighteen months, during which traffic will be "
    "sent through the industrial estate to the north of the town.",
    "She had not meant to stay so late. By the time she locked the shop the street was empty, "
    "and the rain had begun again. She turned up her collar, counted the coins in her pocket, "
    "and decided that she would have to walk home.",
    "A hash table stores each value at a position computed from its key. When two keys fall on "
    "the same position, the table either keeps a short list there or looks for the next free "
    "slot. Lookups stay fast as long as the table is not too full.",
    "The printing press spread across Europe in the second half of the fifteenth century. Books "
    "became much cheaper, more people learned to read, and scholars in distant cities could for "
    "the first time refer to the same page of the same edition.",
    "When a central bank raises interest rates, borrowing becomes more expensive. Households put "
    "off large purchases and firms delay investment, which lowers demand and, after a year or "
    "two, tends to slow the rise in prices.",
    "Vaccines work by showing the immune system a harmless part of a germ. The body makes "
    "antibodies against it and keeps memory cells, so that a later infection is recognised "
    "quickly and is usually much milder than it would have been.",
    "The home side started slowly and were a goal down after ten minutes. They improved in the "
    "second half, drew level from a corner, and won the match with almost the last kick, to the "
    "delight of a crowd of nearly thirty thousand.",
    "The island lies about twelve miles off the west coast and can be reached by ferry from "
    "April to October. Its cliffs are home to large colonies of seabirds, and the ruins of a "
    "small monastery stand above the only harbour.",
)
