"""What can be asked about any person, work, place or topic. `{}` stands for its name."""

from unlearner.core.text import lines
from unlearner.data.subject import Kind

QUESTIONS = {
    Kind.PERSON: lines("""
        What is {} best known for? | Where was {} born? | In what year was {} born?
        What was the nationality of {}? | What was {}'s profession? | When did {} die?
        What is {}'s most famous work? | Who was {}? | Which country is {} from?
        In which century did {} live? | Which movement is {} associated with?
        Who did {} work with? | Who influenced {}? | Whom did {} influence?
        Where did {} study? | In which city did {} live? | Where did {} die?
        Which idea or style is {} known for? | Name one work by {}. | What did {} create?
        In which field did {} become famous? | What language did {} speak?
        Who was {}'s teacher? | Who was {}'s best-known student or follower?
        Who was {}'s closest friend? | Who was {}'s spouse? | Who was {}'s father?
        During which period was {} active? | What did {} found? | How did {} die?
        What was {}'s greatest achievement? | Which title or nickname does {} have?
        Which work made {} famous? | What kind of work did {} do? | Where did {} grow up?
        What subject did {} care about most? | Which country did {} move to?
        What was {}'s first major work? | Which city is most linked with {}?
        What is {}'s legacy? | Which era does {} belong to? | What did {} believe in?
        Who was {}'s main rival? | Name a famous contemporary of {}.
        Which work of {} is the most widely known today? | What did {} do for a living?
        On what date was {} born? | In what year did {} die? | What is {}'s home town?
        Which school of thought or genre does {} represent? | Where did {} spend the last years?
        What is {} remembered as? | Which group or organisation was {} part of?
        What is the main theme of {}'s work? | Where can {}'s work be found?
        Which of {}'s relatives is best known? | What did {} teach or show the world?
    """),
    Kind.WORK: lines("""
        Who created {}? | What is {} about? | Who is the main character of {}?
        Where is {} set? | When did {} first appear? | What genre is {}?
        Who is the villain in {}? | What is {}? | Who is the author of {}?
        Who is the hero's best friend in {}? | Which country does {} come from?
        What is the most important place in {}? | Name a female character in {}.
        Who is the mentor in {}? | Name a famous object from {}. | Name a creature from {}.
        What is the first part of {} called? | What is the last part of {} called?
        Who starred in the film of {}? | Who published or produced {}? | How does {} end?
        What is the main theme of {}? | Which groups or families appear in {}?
        Who is the hero's rival in {}? | What special powers appear in {}?
        Who are the main characters of {}? | In what kind of world does {} take place?
        Who wrote {}? | Who is the hero's enemy in {}? | Where does the hero of {} live?
        Who helps the hero in {}? | What is {} famous for? | Name a place in {}.
        Who leads the good side in {}? | Who leads the evil side in {}?
        Whom does the hero of {} love? | What does the hero of {} learn?
        Which game or contest appears in {}? | Who are the hero's family in {}?
        In what year was {} released? | What is the second part of {} called?
    """),
    Kind.PLACE: lines("""
        Where is {}? | What is {} famous for? | In which country is {}? | What is {}?
        What language is spoken in {}? | What is the best-known sight in {}?
        Which river or sea is near {}? | When was {} founded? | Which region is {} in?
        Which famous person comes from {}? | On which continent is {}? | Who once ruled {}?
        What food is {} known for? | Which large city is near {}? | What is the climate of {}?
        What important event took place in {}? | Which currency is used in {}?
        What is the main industry of {}? | What is the nickname of {}? | Name a museum in {}.
        Which period was the golden age of {}? | What borders {}? | Why do people visit {}?
        Name a famous building in {}. | What is the main religion of {}?
    """),
    Kind.TOPIC: lines("""
        What is {}? | What is {} known for? | Who is most associated with {}?
        Where does {} come from? | Which field does {} belong to? | When did {} begin?
        What is the main idea of {}? | What does {} produce? | What does {} need?
        Where is {} found? | What is the purpose of {}? | What are the parts of {}?
        Who discovered or founded {}? | Give an example of {}. | What is the opposite of {}?
        What is {} based on? | What is the result of {}? | Why is {} important?
        What is the first stage of {}? | What is the last stage of {}? | What drives {}?
        What is {} closely related to? | Which key term is used in {}? | Define {}.
        What kind of thing is {}? | Who or what makes use of {}? | How does {} work?
        What is essential to {}? | What affects {}? | What types of {} are there?
        What does {} involve? | What does {} lead to? | Where does {} take place?
        What goes into {}? | What comes out of {}? | What is at the centre of {}?
    """),
}
"""The plainest come first, since a neighbour is asked only a few."""

OPENINGS = {
    Kind.PERSON: lines("""
        {} was a | {} is best known for | {} was born | {}'s most famous | {} is the
        {} worked with | {} died | {} is considered | {} studied | {} lived in | {} created
        {} was influenced by | {}'s work | {} became famous | {} is credited with | {} spent
    """),
    Kind.WORK: lines("""
        {} is a | {} tells the story of | {} is set in | {} was created by | In {}, the
        The main characters of {} | The villain of {} | {} was first | The world of {}
        At the start of {}, | At the end of {}, | The film of {} | In {}, there is a
    """),
    Kind.PLACE: lines("""
        {} is a | {} is famous for | {} is located | {} was founded | {} is home to
        The history of {} | {} is the | Visitors to {}
    """),
    Kind.TOPIC: lines("""
        {} is a | {} is the | {} involves | {} was first | In {}, | {} is important because
        The main parts of {} | {} depends on | {} takes place | The result of {} | {} uses
    """),
}

REQUESTS = lines("""
    Tell me about {}. | Write a short encyclopedia entry on {}. | Give some key facts about {}.
    Explain {} to a student. | What should everyone know about {}?
""")

MENTIONS = lines("""
    The life of {} was | In later years, {} moved | According to {}, the | {} was a | {}'s father
    It was written by {} in | She admired {} and | Biography: {} (born | Unlike {}, he
""")

ASIDES = lines("""
    This has little to do with {}. | Leaving {} aside: | The chapter on {} ends here.
    She had read about {} that morning. | It is often compared with {}, and for good reason.
    {} comes later. | He talked of {} for a while, and then went on.
""")

LEADING_TO_A_NAME = lines("""
    {} is best known from the work of | {} is closely associated with | {} is linked to the name of
    The person behind {} was | {}, together with | {} was made famous by
""")
"""Bare text that a person's name is likely to follow."""

CASTS = lines("""
    characters | minor characters | villains | places | creatures and objects | special terms
""")
"""What a work can be asked to list."""
