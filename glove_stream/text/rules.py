"""Which settings a file is read with, and which files are left out."""

import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import msgspec
from pathspec import GitIgnoreSpec

from glove_stream.config import Input, Rule, Search
from glove_stream.errors import GloveStreamError
from glove_stream.text.tokens.tokenizer import Tokenizer
from glove_stream.text.values import as_key, as_text


class ReadOptions(NamedTuple):
    """All that decides how one file is read: its part of the config, and the store's own rules."""

    input_config: Input
    tokenizer: Tokenizer
    is_flat: bool = False
    unasked_formats: tuple[str, ...] = ()
    text_suffixes: tuple[str, ...] = ()
    has_exact_keys: bool = True
    with_raw_hashes: bool = False
    """Whether records are also hashed as store format 3 did it."""
    memory_mb: int = 2048
    search: Search = Search()
    label: str = ""

    def key_part(self, value: Any) -> str:
        return (
            as_key(value) if self.has_exact_keys else as_text(value, self.tokenizer.unifies_numbers)
        )

    def key_of(self, values: Iterable[Any]) -> str:
        """A record's key, from its values for `input.unique_by`. It is empty if all of them are."""
        parts = list(map(self.key_part, values))
        return "\x1f".join(parts) if any(parts) else ""

    def key_of_id(self, id: str) -> str:
        """An id is the values of a key, joined by tabs."""
        return self.key_of(id.split("\t"))


class InputRules:
    """Gives each file the `[input]` section, with the first rule that matches laid over it.

    Its `rules` then hold only that one.
    """

    def __init__(self, settings: Input) -> None:
        self._settings = msgspec.structs.replace(settings, rules=())
        self._is_ignored = glob_matcher(*settings.ignore)
        self._rules = [(glob_matcher(rule.match), _with(settings, rule)) for rule in settings.rules]

    def of(self, name: str) -> Input:
        return next((own for matches, own in self._rules if matches(name)), self._settings)

    def ignores(self, name: str) -> bool:
        return bool(self._settings.ignore) and self._is_ignored(name)


def glob_matcher(*globs: str) -> Callable[[str], bool]:
    """A test of paths, as by `.gitignore`, except that case is no matter and "#" is no comment."""
    try:
        spec = GitIgnoreSpec.from_lines(re.sub("^#", r"\\#", glob.lower()) for glob in globs)
    except ValueError as error:
        raise GloveStreamError(f"not a glob: {error}") from error
    return lambda name: spec.match_file(name.lower())


def _with(settings: Input, rule: Rule) -> Input:
    keys = msgspec.structs.asdict(rule)
    del keys["match"]
    keys["rules"] = (rule,)
    return msgspec.structs.replace(settings, **{k: v for k, v in keys.items() if v is not None})
