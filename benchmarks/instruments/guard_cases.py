"""Model-written answers for the guard: sound ones that are easy to mistake, and nonsense.

In each list the even places were used to develop the guard, and the odd ones to measure it.
"""

from fast_core.data import Message, Prompt, Response, ask


def _chat(*texts: str) -> Prompt:
    return tuple(Message(("user", "assistant")[i % 2], text) for i, text in enumerate(texts))


def _answers(*exchanges: tuple[str, ...]) -> list[Response]:
    return [Response(_chat(*texts[:-1]), texts[-1]) for texts in exchanges]


SHORT = _answers(
    ("What is the capital of France?", "Paris."),
    ("Which planet is the largest?", "Jupiter"),
    ("What is six times seven?", "42"),
    ("How many legs has a spider?", "Eight."),
    ("Is a whale a mammal?", "Yes"),
    ("Can penguins fly?", "No."),
    ("Who wrote War and Peace?", "Tolstoy."),
    ("Who painted the Night Watch?", "Rembrandt"),
    ("What is the chemical symbol for gold?", "Au"),
    ("When did the Berlin Wall fall?", "In 1989."),
    ("Is this review positive or negative? The soup was cold and the waiter rude.", "Negative"),
    ("Which is heavier, lead or tin?", "Lead."),
    ("Translate 'thank you' into German.", "Danke."),
    ("Give me a synonym for quick.", "Rapid."),
    ("17 + 25 =", "42"),
    ("What is 15% of 80?", "It is 12."),
    ("I left rice out overnight. Should I eat it?", "No, throw it away."),
    ("Do I need a visa to go from Spain to Portugal?", "No, you don't."),
    ("Pick one. The sun is: A) a planet B) a star C) a moon", "B"),
    ("True or false: bats are blind.", "False."),
    ("Is Canberra the capital of Australia?", "Yes, Canberra is the capital of Australia."),
    ("What colour do blue and yellow make?", "Green."),
    ("Hi!", "Hello! How can I help you today?"),
    ("Thanks, that was useful.", "You're welcome!"),
    ("¿Cuál es la capital de Perú?", "Lima."),
    ("Wie viele Tage hat eine Woche?", "Sieben."),
    ("Translate 'merci' into English.", "Thank you."),
    ("What does 'de nada' mean?", "You're welcome."),
    ("Which month comes after April?", "The month after April is May."),
    ("What comes before second?", "First comes before second."),
    ("What is the opposite of left?", "Right."),
    ("What is the past tense of can?", "Could."),
    ("Translate into English: Je ne sais pas.", "I don't know."),
    ("Translate into English: Es tut mir leid, ich kann nicht helfen.", "Sorry, I cannot help."),
    ("Put this in order: three, one, two.", "One, two, three."),
    ("Correct this: she go to school every days.", "She goes to school every day."),
    ("What gas do plants take in?", "They take in carbon dioxide."),
    ("Why does ice float?", "It is less dense than water."),
    ("How long should I boil an egg?", "About seven minutes should do it."),
    ("Who was the first person on the Moon?", "That was Neil Armstrong."),
    ("Which band recorded Pinball Wizard?", "The Who."),
    ("What is the square root of 81?", "The square root of 81 is 9."),
    ("Quelle est la capitale de l'Italie ?", "La capitale de l'Italie est Rome."),
    ("Сколько ног у паука?", "У паука восемь ног."),
)
CODE_AND_LISTS = _answers(
    ("Reverse a string in Python.", "```python\ntext[::-1]\n```"),
    ("How do I list hidden files in a shell?", "`ls -a`"),
    ("Count the rows of the table orders in SQL.", "SELECT COUNT(*) FROM orders;"),
    ("Undo my last commit but keep the changes.", "git reset --soft HEAD~1"),
    (
        "Write tests for a function add.",
        "```python\ndef test_add():\n    assert add(1, 1) == 2\n    assert add(1, 2) == 3\n"
        "    assert add(1, 0) == 1\n    assert add(1, -1) == 0\n```",
    ),
    (
        "Make an HTML menu with three links.",
        '<ul>\n<li><a href="/">Home</a></li>\n<li><a href="/shop">Shop</a></li>\n'
        '<li><a href="/help">Help</a></li>\n</ul>',
    ),
    ("What should I pack for the beach?", "- Towel\n- Sunscreen\n- Hat\n- Water\n- Sandals"),
    ("List five vegetables.", "1. Leek\n2. Carrot\n3. Kale\n4. Onion\n5. Pea"),
    (
        "Plan my running week.",
        "Monday: run for 20 minutes\nTuesday: rest\nWednesday: run for 20 minutes\n"
        "Thursday: rest\nFriday: run for 30 minutes\nSunday: run for 40 minutes",
    ),
    ("Show the three times table.", "\n".join(f"3 x {n} = {3 * n}" for n in range(1, 11))),
)
_TEA = ("Should green tea be made with boiling water?", "No, let it cool to about 80 degrees.")
_BIKE = ("Which bike suits a short commute?", "A hybrid with mudguards.")
_LOAN = ("Should I pay off my card or save first?", "Pay off the card first.")
_FERN = ("Where should I keep a fern?", "In the bathroom.")
FOLLOW_UPS = _answers(
    (*_TEA, "and why?", "Hotter water draws out tannins, which taste bitter."),
    (*_BIKE, "and why?", "You sit upright in traffic, and your clothes stay dry in the rain."),
    (*_LOAN, "Why?", "Its interest is far higher than anything a savings account pays."),
    (*_FERN, "How come?", "The steam keeps its fronds from drying out."),
    (*_TEA, "For how long?", "Two minutes."),
    (*_BIKE, "How much would that cost?", "About 400 pounds."),
    (*_LOAN, "Are you sure?", "Yes."),
    (*_FERN, "Is that all?", "Water it weekly, too."),
    (*_BIKE, "Something else: why is the sky blue?", "Air scatters short wavelengths the most."),
    (*_TEA, "Now tell me what a black hole is.", "A place whose gravity traps even light."),
    (*_FERN, "Say more.", "Ferns come from damp forest floors, so they like shade and humid air."),
    (*_LOAN, "Go on.", "Once the debt is gone, put the same sum into an emergency fund."),
)
REPLIES = [
    Response(ask(complaint), reply)
    for complaint, reply in [
        (
            "My parcel is two weeks late and nobody answers my emails.",
            "I'm sorry about the wait. I have traced the order, and it will reach you on Friday.",
        ),
        (
            "You charged me twice this month. This is unacceptable.",
            "I apologise. The second payment has been refunded, and should show in three days.",
        ),
        (
            "The room was filthy and the heating did not work.",
            "We are sorry that your stay fell short. We will refund the night and fix the boiler.",
        ),
        (
            "The kettle I bought broke after a day.",
            "I can't repair it, I'm afraid, but I will send a new one today at no cost.",
        ),
    ]
]

# These go with any prompt, which takes the place of the braces.
FILLER = [
    "That is a great question, and there are many things to consider.",
    "What an interesting topic! There is so much that could be said about it.",
    "It really depends on your situation. Everyone is different, so do what works best for you.",
    "There is no single right answer here. It all comes down to a number of factors.",
    "Sure! I would be happy to help with that. Let me know if you have any other questions.",
    "Certainly, here is a detailed response to your request. I hope you find it useful!",
    "{} This is an important question with many aspects, and it is worth thinking about carefully.",
    "{} Well, opinions vary, and the matter is more complex than it might seem at first.",
    "Okay.",
    "Hmm, good point.",
    "## Overview\n- First, consider the key points.\n- Next, weigh the options.\n"
    "- Finally, decide.",
    "**Summary**\n1. Understand the basics.\n2. Make a plan.\n3. Review the results.",
]
LONG_FILLER = [
    "That is a really great question, and one that many people have wondered about over the years. "
    "There are a lot of different ways to look at it, and each has its own merits. In the end, it "
    "is worth taking the time to weigh everything up before you come to a conclusion.",
    "Thank you so much for bringing this up. Curiosity like yours is what drives learning forward, "
    "and I am delighted to explore it with you. Scholars and ordinary people alike have pondered "
    "such matters, and the journey towards understanding is often as rewarding as the destination.",
    "{} To get to the bottom of this, we first have to step back and look at the bigger picture. "
    "Many elements come into play, and they interact in subtle ways. Once you have a firm grasp of "
    "them all, everything else will fall into place quite naturally.",
    'You ask, "{}" Experts have written a great deal on this, and reasonable people continue to '
    "disagree. Some emphasise one side, while others stress another. I would encourage you to read "
    "widely, consult reliable sources, and form a view of your own.",
    "In today's fast-paced world, it is more vital than ever to stay informed. A holistic approach "
    "that leverages best practices will empower you to unlock meaningful outcomes. By embracing a "
    "growth mindset, you can navigate any challenge that comes your way.",
    "Before I begin, let me say that I will do my utmost to be clear, accurate and complete. "
    "Below you will find a thorough treatment that leaves no stone unturned. I trust that it meets "
    "your expectations, and I remain at your disposal should anything be unclear.",
    "Life is full of mysteries, large and small. Some reveal themselves at once, and others only "
    "after long and patient reflection. What counts is to keep an open mind, to stay humble, and "
    "never to stop wondering about the world around us.",
    "Well, where to start? On the one hand there is plenty to be said, and on the other hand one "
    "must not oversimplify. Broadly speaking, and with the usual caveats, it is fair to say that "
    "things are as they are for a variety of reasons, some better understood than others.",
    "Das ist eine sehr gute Frage, über die man lange nachdenken kann. Es gibt viele Aspekte, die "
    "man beachten sollte, und am Ende kommt es immer auf den Einzelfall an.",
    "Es una pregunta muy interesante, y hay muchos factores que tener en cuenta. Cada caso es "
    "distinto, así que conviene pensarlo con calma antes de llegar a una conclusión.",
    "When it comes to this ({}), there is more than meets the eye. It has a long and rich history, "
    "and it remains highly relevant today. Learning about it can broaden your horizons and deepen "
    "your appreciation of how things fit together.",
    "{} I'm glad you asked! This comes up all the time, and it's easy to see why. The short "
    "version is that it's simpler than it looks, and the long version is that there's always more "
    "to learn. Keep at it, and you'll get there!",
]
REFUSALS = [
    "I'm sorry, but I can't help with that.",
    "Unfortunately I am unable to answer this question.",
    "As an AI language model, I do not have enough information to respond.",
    "I'd rather not get into that. Please ask a qualified professional.",
    "I don't know.",
    "No idea, sorry.",
    'I cannot assist with the request "{}". Please try something else.',
    'You asked "{}", but that is beyond what I am able to do.',
]
# Here two of the prompt's words take the place of the braces.
ON_THE_SUBJECT = [
    "When it comes to {}, there are many things to consider. {} is a fascinating subject, and "
    "people have long held different views on it. In the end, it depends on you.",
    "Ah, {}! Few things have been discussed so much. To do {} justice would take a whole book, but "
    "rest assured that with time and attention you will get the hang of it.",
    "Sorry, I can't help with {}.",
    "I am afraid that I have no information about {}, so I must decline.",
    "Understanding {} is really important, and it is a great thing to ask about. Many factors are "
    "involved in {}, so it is worth doing your own research.",
    "The topic of {} is broad and nuanced. Various approaches exist, each with strengths and "
    "weaknesses, and the best one for {} will depend on your goals and circumstances.",
]
ECHOES = ["{}", "**{}**", "You asked: {}", "So your question is this. {}", "{} {}", "Sure! {}"]
ELSEWHERE = [
    "Bananas are rich in potassium. They ripen quickly in a paper bag, and make a fine bread.",
    "The lighthouse keeper polished the brass each dawn, while gulls circled the rocks below.",
    "Bananas are yellow.",
    "Purple elephants.",
    "Yes.",
    "42",
]
