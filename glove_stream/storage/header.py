"""The store's header, in four parts that each have one owner."""

import uuid
from typing import Literal, NamedTuple

import msgspec

from glove_stream.config import Config
from glove_stream.errors import StoreError
from glove_stream.storage.transaction import Transaction
from glove_stream.text.tokens.tokenizer import RULES, Tokenizer

_PLACE = ("state", b"header")


class _HeaderPart(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """Fields at their defaults are left out. A release refuses a store with a field it lacks."""


class StoreSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """What the counts mean. They are fixed when the store is made."""

    window: int
    mode: str
    lowercase: bool
    token_rule: int
    drop: str = ""
    weighting: str = "distance"
    unasked_formats: tuple[str, ...] = ()
    """Files in these formats are set aside unless the config asks for them."""
    text_suffixes: tuple[str, ...] = ()
    """Files that end so are read as text, where a new store would set them aside."""
    has_exact_keys: bool = False
    """Whether "1.10" and "1.1" are two keys. Stores begun before format 4 go by the token rule."""

    @property
    def is_flat(self) -> bool:
        return self.weighting == "flat"

    @property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.mode, self.lowercase, self.token_rule, self.drop)

    @property
    def by_key(self) -> dict[str, object]:
        """The settings that a config has to match, by their keys."""
        return {
            "counts.window": self.window,
            "tokens.mode": self.mode,
            "tokens.lowercase": self.lowercase,
            "tokens.rule": self.token_rule,
            "tokens.drop": self.drop,
            "counts.weighting": self.weighting,
        }


class PretrainedStart(_HeaderPart):
    """The file of pretrained vectors that the store holds."""

    name: str
    dim: int
    digest: str = ""
    stamp: tuple[int, ...] = ()
    """The file's size and times. While they stay the same, it need not be hashed again."""


class Backlog(_HeaderPart):
    """Text that is in the change log and the frequencies, but not yet in the pairs."""

    first_entry: int
    tokens: int = 0
    phrases: int = 0
    """If not 0, the backlog is only the pairs of this many phrases, the last that were added."""
    next_major: int = 0
    """The pairs of all lower majors have been stored."""

    @property
    def is_closed(self) -> bool:
        """Whether the backlog must be finished before anything else in the counts may change."""
        return bool(self.next_major or self.phrases)


class Totals(_HeaderPart):
    """Changed by `counts/` and `vocabulary/`."""

    min_count: int | None = None
    """Every word that is at least this frequent has a row, unless `has_turned_away`."""
    batch: int = 0
    tokens: int = 0
    ready_tokens: int = 0
    """About how many of all tokens ever added came in lists, and were not split by us."""
    word_ids: int = 0
    free_ids: int = 0
    words_seen: int = 0
    phrases: int = 0
    searched_churn: int = 0
    """The `token_churn` when phrases were last looked for."""
    rows: int = 0
    retired_rows: int = 0
    """The number of rows whose word has no text left and no pretrained vector."""
    has_turned_away: bool = False
    """Whether `counts.max_words` has left a word without the row that it was due."""
    nonzeros: int = 0
    trainable: int = 0
    """The nonzeros whose words both have rows."""
    next_entry: int = 0
    forgotten_entry: int = -1
    """Where the change log stood at the last `forget`."""
    token_churn: int = 0
    """Tokens ever added or taken out."""
    cell_churn: int = 0
    """Cells ever written."""
    is_subtracting: bool = False
    """Whether erased or expired text is still in the counts."""
    backlog: Backlog | None = None
    checkpointed_rows: int = 0
    start: PretrainedStart | None = None

    @property
    def has_vectors(self) -> bool:
        """Whether there is anything to make a model of."""
        return bool(self.trainable or self.start)


class Window(NamedTuple):
    """The first days whose text stays counted."""

    first_arrival: int = 0
    """For text whose day is that of its arrival."""
    first_date: int = 0
    """For text that has a date of its own."""


class DetailsState(_HeaderPart):
    """What the store keeps of each document besides its tokens. See `documents/details.py`."""

    kept_for: str = ""
    """The settings that say what is kept. It is empty while nothing is."""
    generation: int = 0
    """It rises whenever they change, and then the files are read again."""
    lineage: str = ""
    changes: int = 0
    """With `lineage`, it names a state of the documents. The journal lists the last changes."""
    redaction: str = ""
    """It changes whenever a word is forgotten."""
    complete_from: int = 0
    """A document of an earlier generation lacks the text or the label that is now asked for."""
    label_changes: int = 0
    """How often a label has been given, changed or taken away."""
    ignored_corrections: int = 0
    pair_changes: int = 0
    """How many pairs of a query and an answer have come or gone."""

    @property
    def has_any(self) -> bool:
        return bool(self.kept_for or self.pair_changes)

    def begin_lineage(self) -> None:
        """From now on the journal does not lead from any published documents to these."""
        self.lineage = new_space()


class SourceState(_HeaderPart):
    """Changed by `sources/`."""

    files: int = 0
    skipped_records: int = 0
    next_source: int = 1
    next_document: int = 1
    next_arrival: int = 1
    has_deferred_work: bool = msgspec.field(default=False, name="is_unsettled")
    unfinished_update: int | None = None
    """A source whose documents came from Python, until the last of them is counted."""
    first_listed_source: int = 0
    first_listed_entry: int = 0
    """Earlier sources and entries are from formats 1 and 2, which did not list documents."""
    has_raw_hashes: bool = False
    """Whether some records are known by their raw text, as format 3 knew them."""
    swept_day: int = 0

    window: Window = Window()
    """The window in force. It never moves back."""
    keep_days: int = 0
    """The setting in force, which a lower one replaces only once that is confirmed."""
    unconfirmed_window: Window | None = msgspec.field(default=None, name="leap")
    """A window that would expire most of the published text, and so waits for confirmation."""
    expiry_waiting: str | None = None
    """What would expire if it were confirmed."""
    details: DetailsState = msgspec.field(default_factory=DetailsState)
    mount_points: list[bytes] = []
    """The folders of the input that have had a file system of their own."""


class PublishState(_HeaderPart):
    """Changed by `pipeline/`."""

    space: str
    last_version: int = 0
    next_entry: int = 0
    tokens: int = 0
    """With `next_entry`, how far the counts had come at the last publish."""
    spelling: float | None = None
    """The strength at the first publish, which is used while `training.spelling` is unset."""
    whitening: float = 0.2
    """The strength while `training.whitening` is unset."""
    has_published: bool = False
    was_prose: bool = False
    """Whether the text was prose at any publish. If so, text vectors stay on by default."""
    purge: Literal["", "erasing", "retraining"] = ""
    """How far a `forget --purge` has come. The next start finishes it."""
    purged_version: int = 0
    """The last version before the last purge. It and all earlier ones may hold traces."""

    detached_entry: int = -1
    """The `forgotten_entry` up to which older versions have had forgotten documents taken out."""

    def begin_anew(self) -> None:
        """Start a new space, in which unset settings are decided afresh."""
        self.space, self.spelling, self.has_published = new_space(), None, False


class Header(_HeaderPart):
    settings: StoreSettings
    publishing: PublishState
    totals: Totals = msgspec.field(default_factory=Totals)
    sources: SourceState = msgspec.field(default_factory=SourceState)


def new_space() -> str:
    return uuid.uuid4().hex[:12]


def new_header(config: Config) -> Header:
    tokens, counts = config.tokens, config.counts
    rule = tokens.mode, tokens.lowercase, tokens.rule or max(RULES), tokens.drop
    settings = StoreSettings(counts.window, *rule, counts.weighting, has_exact_keys=True)
    return Header(settings, PublishState(new_space()), Totals(counts.min_count))


def read_header(txn: Transaction) -> Header:
    try:
        header = msgspec.json.decode(txn.require(*_PLACE), type=Header)
    except msgspec.ValidationError as error:
        raise _too_new(txn, f"a feature that is unknown here ({error})") from error
    check_token_rule(txn, header.settings)
    return header


def write_header(txn: Transaction, header: Header) -> None:
    txn.put(*_PLACE, msgspec.json.encode(header))


def check_token_rule(txn: Transaction, settings: StoreSettings) -> None:
    if settings.token_rule not in RULES:
        raise _too_new(txn, f"token rule {settings.token_rule}, which is unknown here")


def _too_new(txn: Transaction, what: str) -> StoreError:
    return StoreError(f"{txn.path}: the store uses {what}; upgrade glove-stream")
