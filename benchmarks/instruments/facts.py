"""Model-written questions, each with a pattern that an answer holding the fact will match.

None is on a topic of the everyday questionnaire. Choose settings on DEVELOPMENT alone.
"""

TEST = {
    "Why do most leaves look green?": r"chlorophyll",
    "What causes the tides?": r"\bmoon",
    "Why does an iron gate rust?": r"oxygen|oxid",
    "What makes fizzy drinks fizzy?": r"carbon dioxide|\bco2\b|co₂",
    "Why is blood red?": r"ha?emoglobin|\biron\b",
    "What causes earthquakes?": r"tectonic|\bplates?\b|\bfaults?\b",
    "How do bats find their way in the dark?": r"echo|sonar",
    "Why do chilli peppers taste hot?": r"capsaicin",
    "Why does coffee keep people awake?": r"caffeine",
    "How does a compass find north?": r"magnet",
    "Why does skin tan in the sun?": r"melanin",
    "How do fish breathe under water?": r"\bgills?\b",
    "What keeps the planets in orbit around the Sun?": r"gravit",
    "Why did sailors on long voyages get scurvy?": r"vitamin c\b|ascorbic",
    "How does milk turn into yoghurt?": r"bacteri|ferment",
    "What do bees make honey from, and how?": r"nectar",
    "Why does a helium balloon rise?": r"lighter|less dense|lower density|buoyan",
    "How does the Sun produce its energy?": r"fusion|\bfus(e|es|ing)\b",
    "Why does a puddle disappear on a warm day?": r"evaporat",
    "What causes a rainbow?": r"refract|prism|dispers|\bbend|\bbent\b",
    "Why do hands get warm when you rub them together?": r"friction",
    "What is the inside of a pencil made of, and why?": r"graphite",
    "Why does a camel have a hump?": r"\bfat",
    "How does the body keep its blood sugar down after a meal?": r"insulin",
}

DEVELOPMENT = {
    "Why do we sweat when it is hot?": r"cool|evaporat",
    "How do people catch malaria?": r"mosquito",
    "Why does popcorn pop?": r"steam|moisture|water",
    "How does a vaccine protect you?": r"immun|antibod",
    "What is glass made from, and how?": r"\bsand|silica",
    "Why did the dinosaurs die out?": r"asteroid|meteor|impact",
    "What makes bones strong?": r"calcium",
    "Why does a sliced apple turn brown?": r"oxygen|oxid",
}
