"""Texts on which two tokenizers are likely to differ."""

import random

PARTS = [
    *[
        "Don't",
        "don’t",
        "U.S.",
        "3.14",
        "1,000",
        "snake_case",
        "_river_",
        "a-b",
        "x:y",
        "ﬁne",
        "CAFÉ",
        "café",
        "İstanbul",
    ],
    *[
        "ΟΔΟΣ",
        "ΣΟΣ.",
        "Straße",
        "so\xadft",
        "zero\u200bwidth",
        "ＡＢＣ",
        "½",
        "1½",
        "naïve",
        "l'eau",
        "D’Été",
        "C++",
        "c#",
        "\u06cc\u06a9",
        "हिन्दी",
        'צה"ל',
        "2020",
        "[UNK]",
    ],
    *(
        "\x1b[31mred\x1b[0m",
        "new york",
        "a\u00a0b",
        "tab\there",
        "line\nbreak",
        "كِتـاب",
        "о\u0301н",
        "😀",
        "..",
        "'",
    ),
]
TEXTS = [
    "".join(rng.choice(PARTS) + rng.choice([" ", " ", ", ", ""]) for _ in range(20))
    for rng in map(random.Random, range(300))
]
