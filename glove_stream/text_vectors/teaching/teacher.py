"""A sentence-transformers model. It needs the `teacher` extra."""

import os
from functools import lru_cache, partial

import numpy as np

from glove_stream.config import Config
from glove_stream.errors import GloveStreamError, RefusedError, import_extra
from glove_stream.machine.arrays import Array, Floats
from glove_stream.machine.durable import stamp_of
from glove_stream.machine.workers import Workers

_PROBE = "A sentence about rivers, money and music, by which a model can be known again."
_TEXTS_A_TASK = 32
_CHARS_A_TASK = 12_000  # about a second's work, since a stop waits for it


class Teacher:
    def __init__(self, name: str) -> None:
        self._torch = import_extra("torch", "teacher")
        library = import_extra("sentence_transformers", "teacher")
        load = partial(library.SentenceTransformer, name, device="cpu")
        try:
            # Else each start would wait for the hub, and might take a new revision from it.
            model = load(local_files_only=True)
        except Exception:  # the libraries raise many kinds
            model = load()
        self._model = model.float()  # in half precision, even the probe would not match itself
        self.probe = self._encode([_PROBE])[0]

    def encode(self, texts: list[str], workers: Workers) -> Floats:
        """The teacher's vectors for some texts, at length 1."""
        order = np.argsort([len(text) for text in texts], kind="stable")  # spares padding
        costs = [max(len(texts[place]), _CHARS_A_TASK // _TEXTS_A_TASK) for place in order]
        batches = np.split(order, np.flatnonzero(np.diff(np.cumsum(costs) // _CHARS_A_TASK)) + 1)
        threads = self._torch.get_num_threads()

        def encode_batch(batch: Array) -> Floats:
            self._torch.set_num_threads(1)  # PyTorch's sums depend on its number of threads
            return self._encode([texts[place] for place in batch])

        try:
            return np.concatenate(workers.map(encode_batch, batches))[np.argsort(order)]
        finally:
            self._torch.set_num_threads(threads)

    def _encode(self, texts: list[str]) -> Floats:
        vectors = self._model.encode(texts, normalize_embeddings=True, show_progress_bar=False)
        if not np.isfinite(vectors).all():
            raise GloveStreamError("it gave a vector that is not finite")
        return vectors.astype(np.float32)


def load_teacher(config: Config) -> Teacher:
    """`training.teacher` is a folder if there is one, and else a name on the Hugging Face hub."""
    name, folder = config.training.teacher, config.locate(config.training.teacher)
    is_path = os.path.isdir(folder) or name.startswith((".", "/", "~"))
    try:
        if (is_path or os.path.isdir(name)) and not folder.is_dir():
            raise GloveStreamError(f"there is no folder {folder}")
        stamps = tuple(map(stamp_of, sorted(folder.iterdir()))) if is_path else ()
        return _loaded(str(folder) if is_path else name, stamps)
    except Exception as error:  # the libraries raise many kinds
        reason = str(error).partition("\n")[0]
        if not is_path and not isinstance(error, GloveStreamError):
            reason = f"there is no folder {folder}, and from the hub: {reason}"
        raise RefusedError(
            f'{config.file}: training.teacher "{name}" cannot be loaded: {reason}'
        ) from error


@lru_cache(maxsize=1)
def _loaded(name: str, _stamps: object) -> Teacher:
    """A cache, since loading takes seconds and each `Stream.update` opens the pipeline anew."""
    return Teacher(name)
