"""The store's header: what its counts mean, and their totals."""

import uuid

import msgspec

from glove_stream.config import Config
from glove_stream.errors import StoreError
from glove_stream.storage.transaction import Transaction
from glove_stream.text.tokens.tokenizer import RULES, Tokenizer

_PLACE = ("state", b"header")


class Expiry(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """Where the sliding window stands; see `sources/expiry.py`."""

    keep_days: int = 0
    """The setting in force, which a lower one replaces only once that is confirmed."""
    first_day: int = 0
    """No earlier text stays counted. It never moves back."""
    is_under_way: bool = False
    leap_day: int = 0
    """A first day that would have expired most of the published text, until it is confirmed."""
    waiting: str | None = None
    """What would expire if it were confirmed."""
    published_entry: int = 0
    published_tokens: int = 0


class Start(msgspec.Struct, forbid_unknown_fields=True):
    """The file of pretrained vectors that the store holds."""

    name: str
    dim: int


class Header(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A field that is in use makes releases that do not know it refuse the store."""

    window: int
    mode: str
    lowercase: bool
    token_rule: int
    space: str
    min_count: int | None = None
    """Every word that is at least this frequent has a row, unless `has_turned_away`."""
    drop: str = ""
    weighting: str = "distance"
    is_from_format_1: bool = False
    """Such a store reads only the formats that it always did, unless the config asks for more."""
    batch: int = 0
    tokens: int = 0
    ready_tokens: int = 0
    """Of all that were ever added, about how many came in lists and were not split by us."""
    word_ids: int = 0
    free_ids: int = 0
    words_seen: int = 0
    phrases: int = 0
    searched_churn: int = 0
    """The `token_churn` when phrases were last looked for."""
    rows: int = 0
    retired_rows: int = 0
    """Those whose word has no text left and no pretrained vector."""
    has_turned_away: bool = False
    """Whether `counts.max_words` has left a word without the row that it was due."""
    nonzeros: int = 0
    trainable: int = 0
    """The nonzeros whose words both have rows."""
    files: int = 0
    skipped_records: int = 0
    next_source: int = 1
    next_entry: int = 0
    token_churn: int = 0
    """Tokens ever added or taken out."""
    cell_churn: int = 0
    """Cells ever written."""
    leaving: list[int] = []
    """The sources whose text has yet to be subtracted."""
    unfinished_update: int | None = None
    """A source whose documents came from Python, until the last of them is counted."""
    checkpointed_rows: int = 0
    last_version: int = 0
    spelling: float | None = None
    """The strength at the first publish. It holds while `training.spelling` is unset."""
    expiry: Expiry = msgspec.field(default_factory=Expiry)
    start: Start | None = None

    @property
    def has_vectors(self) -> bool:
        """Whether there is anything to make a model of."""
        return bool(self.trainable or self.start)

    @property
    def has_published(self) -> bool:
        return self.spelling is not None

    @property
    def fixed_settings(self) -> dict[str, object]:
        return {
            "counts.window": self.window,
            "tokens.mode": self.mode,
            "tokens.lowercase": self.lowercase,
            "tokens.rule": self.token_rule,
            "tokens.drop": self.drop,
            "counts.weighting": self.weighting,
        }

    @property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.mode, self.lowercase, self.token_rule, self.drop)


def new_space() -> str:
    return uuid.uuid4().hex[:12]


def new_header(config: Config) -> Header:
    tokens, counts = config.tokens, config.counts
    rule = tokens.mode, tokens.lowercase, tokens.rule or max(RULES)
    return Header(
        counts.window, *rule, new_space(), counts.min_count, tokens.drop, counts.weighting
    )


def read_header(txn: Transaction) -> Header:
    try:
        header = msgspec.json.decode(txn.require(*_PLACE), type=Header)
    except msgspec.ValidationError as error:
        raise _too_new(txn, f"a feature that is unknown here ({error})") from error
    check_token_rule(txn, header)
    return header


def write_header(txn: Transaction, header: Header) -> None:
    txn.put(*_PLACE, msgspec.json.encode(header))


def check_token_rule(txn: Transaction, header: Header) -> None:
    if header.token_rule not in RULES:
        raise _too_new(txn, f"token rule {header.token_rule}, which is unknown here")


def _too_new(txn: Transaction, what: str) -> StoreError:
    return StoreError(f"{txn.path}: the store uses {what}; upgrade glove-stream")
