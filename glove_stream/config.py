"""Settings: their defaults, their ranges and where they are read from."""

import io
import os
import re
import tomllib
from contextlib import suppress
from datetime import UTC, datetime
from importlib import resources
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta, field
from pathspec import GitIgnoreSpec

from glove_stream.errors import GloveStreamError, SettingError
from glove_stream.machine.small_files import read_small_text

_SYSTEM_CONFIG = Path("/etc/glove-stream/config.toml")

Seconds = Annotated[float, Meta(ge=0, le=1e9)]
Count = Annotated[int, Meta(ge=0, le=10**9)]
PathText = Annotated[str, Meta(pattern=r"^[^\x00]+$")]


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Paths(Section, frozen=True):
    input: PathText = "data/input"
    state: PathText = "data/state"
    snapshots: PathText = "data/snapshots"


Name = Annotated[str, Meta(min_length=1)]
Format = Literal[
    "auto", "text", "paragraphs", "markdown", "file", "jsonl", "json", "csv", "parquet"
]
WHOLE_FILE_FORMATS = ("markdown", "file")
ALL_FIELDS = "*"
Quoting = Literal["double", "backslash", "none"]

TICKS_A_SECOND = {"%s": 1, "epoch_s": 1, "epoch_ms": 10**3, "epoch_us": 10**6, "epoch_ns": 10**9}
"""For each `date_format` that names a Unix time, its ticks in a second."""
_CONDITION = re.compile(r"\s*([^=!<>]*[^=!<>\s])\s*(==?|!=|[<>]=?)(?![=<>])\s*(.*?)\s*", re.DOTALL)
_COLUMN_KEYS = (
    "json_field",
    "fields",
    "group_by",
    "unique_by",
    "date_field",
    "tags",
    "show",
    "label",
    "answer_field",
)


class Rule(Section, frozen=True):
    """Other ways to read the files that match a glob."""

    match: Name
    format: Format | None = None
    encoding: str | None = None
    json_field: Name | None = None
    fields: tuple[Name, ...] | None = None
    group_by: str | None = None
    unique_by: tuple[Name, ...] | None = None
    html: bool | None = None
    on_edit: Literal["add", "replace"] | None = None
    on_delete: Literal["keep", "remove"] | None = None
    date_field: str | None = None
    date_format: str | None = None
    quoting: Quoting | None = None
    header: bool | None = None
    records: str | None = None
    answer_field: str | None = None
    where: tuple[str, ...] | None = None
    tags: tuple[Name, ...] | None = None


class Input(Section, frozen=True):
    settle_seconds: Seconds = 2.0
    scan_seconds: Annotated[float, Meta(ge=0.1, le=1e9)] = 5.0
    format: Format = "auto"
    encoding: str = "utf-8"
    json_field: Name = "text"
    fields: tuple[Name, ...] = ()
    group_by: str = ""
    unique_by: tuple[Name, ...] = ()
    html: bool = False
    on_edit: Literal["add", "replace"] = "add"
    on_delete: Literal["keep", "remove"] = "keep"
    date_field: str = ""
    date_format: str = ""
    quoting: Quoting | None = None
    header: bool = True
    records: str = ""
    answer_field: str = ""
    where: tuple[str, ...] = ()
    tags: tuple[Name, ...] = ()
    ignore: tuple[Name, ...] = ()
    rules: tuple[Rule, ...] = ()

    @property
    def is_read_whole(self) -> bool:
        """Whether what is appended to a file can be understood only with what came before."""
        return bool(self.group_by or self.records) or self.format in WHOLE_FILE_FORMATS


class Tokens(Section, frozen=True):
    mode: Literal["words", "whitespace", "icu"] = "words"
    lowercase: bool = True
    rule: Literal[1, 2, 3, 4] | None = None
    drop: str = ""


class Counts(Section, frozen=True):
    window: Annotated[int, Meta(ge=1, le=100)] = 10
    min_count: Annotated[int, Meta(ge=1, le=10**12)] = 5
    weighting: Literal["distance", "flat"] = "distance"
    keep_days: Count = 0
    phrases: bool = False
    max_words: Count = 0


class Training(Section, frozen=True):
    dim: Annotated[int, Meta(ge=1, le=4096)] = 100
    x_max: Annotated[float, Meta(gt=0, le=1e9)] | None = None
    alpha: Annotated[float, Meta(ge=0, le=2)] = 0.75
    unseen_weight: Annotated[float, Meta(ge=0, le=100)] = 2.0
    l2: Annotated[float, Meta(ge=0, le=1)] = 0.01
    learning_rate: Annotated[float, Meta(gt=0, le=1e6)] = 0.1
    epochs: Annotated[int, Meta(ge=1, le=10**6)] = 16
    sample_floor: Annotated[float, Meta(ge=0, le=1)] | None = None
    replay: Annotated[float, Meta(ge=0, le=1000)] = 3.0
    whitening: Annotated[float, Meta(ge=0, le=0.5)] | None = None
    spelling: Annotated[float, Meta(ge=0, le=100)] | None = None
    pretrained: Annotated[str, Meta(pattern=r"^[^\x00]*$")] = ""
    text_vectors: bool | None = None
    teacher: Annotated[str, Meta(pattern=r"^[^\x00]*$")] = ""
    teacher_documents: Annotated[int, Meta(ge=1, le=10**6)] = 20_000
    label: str = ""
    catch_up_epochs: Annotated[float, Meta(ge=0, le=1000)] = 8.0
    interval_seconds: Seconds = 30.0
    threads: Annotated[int, Meta(ge=0, le=1024)] = 0
    memory_mb: Annotated[int, Meta(ge=1, le=10**8)] = 2048
    seed: Annotated[int, Meta(ge=0)] = 0

    @property
    def is_papers_objective(self) -> bool:
        return not self.unseen_weight and not self.l2


class Snapshots(Section, frozen=True):
    keep: Annotated[int, Meta(ge=1, le=10**9)] = 5
    keep_daily: Count = 0
    keep_monthly: Count = 0
    max_gb_per_day: Annotated[float, Meta(ge=0, le=1e9)] = 0.0
    model_parts: bool = True
    tolerance: Annotated[float, Meta(ge=0, le=0.1)] = 0.0001


class Search(Section, frozen=True):
    searchable: bool = False
    show: tuple[Name, ...] = ()


class Evaluation(Section, frozen=True):
    analogy: tuple[PathText, ...] = ()
    similarity: tuple[PathText, ...] = ()
    search: tuple[PathText, ...] = ()
    max_score_drop: Annotated[float, Meta(ge=0, le=200)] | None = None
    max_movement: Annotated[float, Meta(ge=0, le=2)] | None = None


class Health(Section, frozen=True):
    stale_seconds: Seconds = 3600.0
    min_free_mb: Count = 512
    metrics_file: PathText | None = None


class Settings(Section, frozen=True):
    """Exactly what a config file may hold."""

    paths: Paths = field(default_factory=Paths)
    input: Input = field(default_factory=Input)
    tokens: Tokens = field(default_factory=Tokens)
    counts: Counts = field(default_factory=Counts)
    training: Training = field(default_factory=Training)
    snapshots: Snapshots = field(default_factory=Snapshots)
    search: Search = field(default_factory=Search)
    evaluation: Evaluation = field(default_factory=Evaluation)
    health: Health = field(default_factory=Health)


class Config(Settings, frozen=True, kw_only=True):
    """Settings together with the file that they came from."""

    file: Path

    def value_of(self, key: str) -> object:
        """The setting with a name such as "counts.window"."""
        return attrgetter(key)(self)

    def locate(self, path: str) -> Path:
        return Path(os.path.abspath(self.file.parent / os.path.expanduser(path)))

    @property
    def input_dir(self) -> Path:
        return self.locate(self.paths.input)

    @property
    def state_dir(self) -> Path:
        return self.locate(self.paths.state)

    @property
    def snapshots_dir(self) -> Path:
        return self.locate(self.paths.snapshots)

    @property
    def checkpoint_file(self) -> Path:
        return self.state_dir / "checkpoint"

    @property
    def seen_file(self) -> Path:
        return self.state_dir / "seen"

    @property
    def metrics_file(self) -> Path:
        chosen = self.health.metrics_file
        return self.locate(chosen) if chosen else self.state_dir / "metrics.prom"


def template(name: str = "config.toml") -> str:
    """A commented config file that `init` writes."""
    return resources.files("glove_stream").joinpath(name).read_text("utf-8")


def find_config(given: Path | None) -> Path:
    if chosen := given or os.environ.get("GLOVE_STREAM_CONFIG"):
        return Path(chosen)
    for candidate in (Path("config.toml"), _SYSTEM_CONFIG):
        if os.path.exists(candidate):  # false also in a folder that we may not enter
            return candidate
    raise GloveStreamError(
        f'there is no ./config.toml or {_SYSTEM_CONFIG}; run "glove-stream init" or pass --config'
    )


def load_config(file: Path, changes: dict[str, dict[str, Any]] | None = None) -> Config:
    """`changes` overrides the file's keys, section by section."""
    sections = _read_toml(file)
    for name, keys in (changes or {}).items():
        sections[name] = {**sections.get(name, {}), **keys}
    return make_config(file, sections)


def load_leniently(file: Path) -> tuple[Config, str | None]:
    """Load a config that may have a typo. Returns the valid keys, and what is wrong."""
    try:
        return load_config(file), None
    except GloveStreamError as error:
        problem = str(error)
    sections: dict[str, dict[str, Any]] = {}
    heading = ""
    for line in read_small_text(file, "a config file", max_mib=1).split("\n"):
        heading, line = (line, "") if line.lstrip().startswith("[") else (heading, line)
        with suppress(ValueError, RecursionError):
            msgspec.convert(sound := tomllib.loads(f"{heading}\n{line}"), Settings)
            for name, keys in sound.items():
                sections.setdefault(name, {}).update(keys)
    settings = msgspec.convert(sections, Settings)
    return Config(file=file.absolute(), **msgspec.structs.asdict(settings)), problem


def make_config(file: Path, sections: dict[str, Any]) -> Config:
    try:
        settings = msgspec.convert(_with_column_names(sections), Settings)
    except msgspec.ValidationError as error:
        raise SettingError(file, _explain(str(error))) from error
    config = Config(file=file.absolute(), **msgspec.structs.asdict(settings))
    if problem := _conflict(config):
        raise SettingError(file, problem)
    return config


def check_fixed(fixed: dict[str, object], config: Config) -> None:
    """Refuse a config that differs from the settings that the state was made with."""
    for key, stored in fixed.items():
        if (wanted := config.value_of(key)) not in (stored, None):
            wanted_text, stored_text = (msgspec.json.encode(v).decode() for v in (wanted, stored))
            rest = (
                f'the model has {stored_text}; run "glove-stream retrain", or set it back'
                if key == "training.dim"
                else f"the store was counted with {stored_text}; set it back, "
                "or point paths.state at a new folder to count afresh"
            )
            raise GloveStreamError(f"{config.file}: {key} is {wanted_text} but {rest}")


def with_value(config: Config, key: str, value: object) -> Config:
    name, _, field_name = key.partition(".")
    section = msgspec.structs.replace(getattr(config, name), **{field_name: value})
    return msgspec.structs.replace(config, **{name: section})


def changed_keys(old: Config, new: Config) -> list[str]:
    sections = ((name, getattr(old, name)) for name in Settings.__struct_fields__)
    keys = (f"{name}.{key}" for name, section in sections for key in section.__struct_fields__)
    return [key for key in keys if old.value_of(key) != new.value_of(key)]


def split_condition(text: str) -> tuple[str, str, str]:
    """The field, the sign and the value of a text such as "rating>=4"."""
    if not (found := _CONDITION.fullmatch(text)):
        raise GloveStreamError(f'{text!r} is not a condition such as "lang=en" or "rating>=4"')
    field, sign, value = found.groups()
    is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
    return field, sign.replace("==", "="), value[1:-1] if is_quoted else value


def _with_column_names(value: Any, key: str = "") -> Any:
    """A column's number may be written without quotes."""
    if isinstance(value, dict):
        return {name: _with_column_names(each, name) for name, each in value.items()}
    if isinstance(value, list | tuple) and key in (*_COLUMN_KEYS, "rules"):
        return [_with_column_names(each, key) for each in value]
    return str(value) if key in _COLUMN_KEYS and type(value) is int else value


def _read_toml(file: Path) -> dict[str, Any]:
    text = read_small_text(file, "a config file", max_mib=1)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        # Quoted in ASCII, the line gives away a no-break space or a curly quote.
        place = re.search(r"at line (\d+)", str(error))
        line = ": " + ascii(text.split("\n")[int(place[1]) - 1][:100]) if place else ""
        raise GloveStreamError(f"{file}: not valid TOML: {error}{line}") from error


def _explain(message: str) -> str:
    """Reword msgspec's message so that it starts with the key as the user typed it."""
    problem, _, place = message.partition(" - at `$.")
    place = place.rstrip("`")
    section, _, key = place.rpartition(".")
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        key = f"{place}.{unknown[1]}" if place else unknown[1]
        return (
            f"unknown key {key}; the keys here are {', '.join(_type_at(place).__struct_fields__)}"
        )
    if problem.startswith("Invalid enum value"):
        kind = _type_at(section).__annotations__[key]
        choices = get_args(get_args(kind)[0]) or get_args(kind)  # it may be optional
        problem += f"; use {' or '.join(msgspec.json.encode(each).decode() for each in choices)}"
    return f"{place}: {problem}"


def _type_at(place: str) -> type[Section]:
    if place.startswith("input.rules"):
        return Rule
    return type(getattr(Settings(), place)) if place else Settings


def _tells_the_year(format: str) -> bool:
    moment = datetime(2001, 2, 3, tzinfo=UTC)
    with suppress(ValueError, re.error):
        return (
            format in TICKS_A_SECOND
            or datetime.strptime(moment.strftime(format), format).year == 2001
        )
    return False


def _conflict(config: Config) -> str | None:
    for encoding in (config.input.encoding, *(rule.encoding for rule in config.input.rules)):
        try:
            io.TextIOWrapper(io.BytesIO(), "utf-8" if encoding is None else encoding)
        except (LookupError, ValueError):
            return f"input.encoding: {encoding!r} is not a text encoding that Python knows"
    for format in (config.input.date_format, *(rule.date_format for rule in config.input.rules)):
        if format and not _tells_the_year(format):
            return f"input.date_format: {format!r} is no epoch unit or strptime format with a year"
    for where in (config.input.where, *(rule.where for rule in config.input.rules)):
        try:
            list(map(split_condition, where or ()))
        except GloveStreamError as error:
            return f"input.where: {error}"
    try:
        re.compile(config.tokens.drop)
    except (re.error, OverflowError, RecursionError) as error:
        return f"tokens.drop is not a regular expression: {error}"
    try:
        for glob in (*config.input.ignore, *(rule.match for rule in config.input.rules)):
            GitIgnoreSpec.from_lines([glob])
    except ValueError as error:
        return f"input: {error}"
    if config.counts.phrases and config.counts.weighting == "flat":
        return 'counts.phrases needs the order of words, which weighting = "flat" ignores'
    watched = config.input_dir.resolve()
    for key, path in (
        ("paths.state", config.state_dir),
        ("paths.snapshots", config.snapshots_dir),
        ("health.metrics_file", config.metrics_file),
    ):
        if path.resolve().is_relative_to(watched):
            return f"{key} lies inside paths.input, so our own files would be counted; move it"
    if config.metrics_file.suffix != ".prom":
        return "health.metrics_file must end in .prom, or the node exporter will not read it"
    evaluation = config.evaluation
    sets = evaluation.analogy + evaluation.similarity + evaluation.search
    if evaluation.max_score_drop is not None and not sets:
        return "evaluation.max_score_drop needs a set in evaluation.analogy, .similarity or .search"
    if config.training.text_vectors is False and (config.training.teacher or evaluation.search):
        return "training.teacher and evaluation.search need training.text_vectors, which is false"
    return None
