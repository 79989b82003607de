"""Which settings a file is read with, and which files are left out."""

import re

import msgspec
from pathspec import GitIgnoreSpec

from glove_stream.config import Input, Rule


class InputRules:
    """A recipe is the `[input]` section, with the first rule that matches laid over it."""

    def __init__(self, settings: Input) -> None:
        self._settings = settings
        self._ignored = _globs(*settings.ignore)
        self._rules = [(_globs(rule.match), _with(settings, rule)) for rule in settings.rules]

    def of(self, name: str) -> Input:
        for globs, input_config in self._rules:
            if globs.match_file(name.lower()):
                return input_config
        return self._settings

    def ignores(self, name: str) -> bool:
        return bool(self._settings.ignore) and self._ignored.match_file(name.lower())


def _globs(*globs: str) -> GitIgnoreSpec:
    # In a config, "#" starts no comment.
    return GitIgnoreSpec.from_lines(re.sub("^#", r"\\#", glob.lower()) for glob in globs)


def _with(settings: Input, rule: Rule) -> Input:
    keys = msgspec.structs.asdict(rule)
    del keys["match"]
    return msgspec.structs.replace(settings, **{k: v for k, v in keys.items() if v is not None})
