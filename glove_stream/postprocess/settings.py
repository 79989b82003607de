"""The values that settings of `[training]` take while they are unset."""

from msgspec.structs import replace

from glove_stream.config import Training
from glove_stream.storage.header import Header
from glove_stream.training.model import LEAST_X_MAX, Model
from glove_stream.training.tiles import sample_floor

_SPELLING = 3.0


def resolved(given: Training, header: Header, model: Model | None = None) -> Training:
    """The settings in force, as a manifest records them."""
    totals, publishing = header.totals, header.publishing
    spelling, whitening = given.spelling, given.whitening
    if spelling is None:
        is_usual = is_prose(header) and not given.is_papers_objective and not totals.start
        spelling = _SPELLING if is_usual else 0.0
        spelling = spelling if publishing.spelling is None else publishing.spelling
    if given.is_papers_objective:
        whitening = 0.0
    elif whitening is None:
        whitening = 0.0 if totals.start else publishing.whitening
    floor = sample_floor(given, totals.trainable)
    text_vectors = given.text_vectors
    if text_vectors is None:
        text_vectors = publishing.was_prose or is_prose(header) or bool(given.teacher)
    x_max = model.progress.x_max_under(given) if model else given.x_max or LEAST_X_MAX
    return replace(
        given,
        x_max=x_max,
        spelling=spelling,
        whitening=whitening,
        sample_floor=floor,
        text_vectors=text_vectors,
    )


def is_prose(header: Header) -> bool:
    """Whether the tokens are words, and not items or ids."""
    ever_added = (header.totals.token_churn + header.totals.tokens) // 2
    is_split_by_us = 2 * header.totals.ready_tokens <= ever_added
    return is_split_by_us and header.settings.mode != "whitespace" and not header.settings.is_flat
