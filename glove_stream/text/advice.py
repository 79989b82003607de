"""Signs that a text will be split otherwise than its owner would expect."""

import re

from glove_stream.text.tokens.tokenizer import UNSEGMENTED_ADVICE, Tokenizer, looks_unsegmented

JOINED_IDS_ADVICE = (
    "much of it is numbers with commas between, and 101,102 is one word; if they are ids, "
    "part them with spaces, or give them as JSON arrays or with input.group_by"
)
_JOINED_IDS = re.compile(r"(?<!\d)\d+(?:,\d+)+")
_CHARS_TO_JUDGE = 8192


def advice_on(text: str, tokenizer: Tokenizer) -> list[str]:
    if tokenizer.mode != "icu" and looks_unsegmented(text):
        return [UNSEGMENTED_ADVICE]
    sample = text[:_CHARS_TO_JUDGE]
    joins = tokenizer.mode == "whitespace" or tokenizer.rule > 1
    if joins and "," in sample and 4 * sum(map(len, _JOINED_IDS.findall(sample))) > len(sample):
        return [JOINED_IDS_ADVICE]
    return []
