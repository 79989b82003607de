"""The parts of a Markdown file: its front matter, and its sections."""

import re
import tomllib
from itertools import pairwise
from typing import Any, NamedTuple

import yaml
from markdown_it import MarkdownIt

MAX_FRONT_MATTER_CHARS = 1 << 16

_FRONT_MATTER = re.compile(r"\s*(---|\+\+\+)[ \t]*\n((?:.*\n)*?)(?:\1|\.\.\.)[ \t]*(?:\n|\Z)")
_BLOCKS = MarkdownIt("commonmark").disable("inline")
_MAX_HEADING_CHARS = 500


class MarkdownSection(NamedTuple):
    line: int
    text: str
    """From its own heading to the next, of any level."""
    headings: list[str]
    """Those above its own."""


def split_front_matter(text: str) -> tuple[dict[str, Any], str]:
    """Its fields, and the text with empty lines in its place. Raises ValueError if it is bad."""
    if not (found := _FRONT_MATTER.match(text, 0, MAX_FRONT_MATTER_CHARS)):
        return {}, text
    try:
        fields = tomllib.loads(found[2]) if found[1] == "+++" else _read_yaml(found[2])
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(getattr(error, "problem", None) or "it is not YAML") from error
    if not isinstance(fields, dict):  # some text between two rules
        return {}, text
    return fields, "\n" * found[0].count("\n") + text[found.end() :]


def sections_of(text: str) -> list[MarkdownSection]:
    """A heading with nothing of its own below it joins the deeper one that follows."""
    lines, tokens = text.split("\n"), _BLOCKS.parse(text)
    starts: list[tuple[int, list[str]]] = [(0, [])]
    above, last_stop = dict[int, str](), 0
    for token, inline in pairwise(tokens):
        if token.type == "heading_open" and token.level == 0 and token.map:
            (first, stop), level = token.map, int(token.tag[1:])
            is_joined = above and level > max(above) and not "".join(lines[last_stop:first]).strip()
            above = {each: heading for each, heading in above.items() if each < level}
            if not is_joined:
                starts.append((first, [*above.values()]))
            above[level], last_stop = inline.content[:_MAX_HEADING_CHARS], stop
    sections = []
    for (first, headings), (stop, _) in pairwise([*starts, (len(lines), [])]):
        if filled := [number for number in range(first, stop) if lines[number].strip()]:
            own = "\n".join(lines[filled[0] : filled[-1] + 1]).rstrip()
            sections.append(MarkdownSection(filled[0] + 1, own, headings))
    return sections


def _read_yaml(text: str) -> Any:
    """Every value stays as it is written, so that `no` and `1.10` are not converted."""
    if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)):
        raise ValueError("it has an alias, and those can expand without limit")
    return yaml.load(text, yaml.BaseLoader) or {}
