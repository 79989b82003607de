"""The text vectors as a folder that model2vec and sentence-transformers load."""

import json
import logging
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from glove_stream.errors import GloveStreamError
from glove_stream.machine.arrays import Floats, Longs
from glove_stream.machine.durable import output_files
from glove_stream.snapshots.exports import tokenizer_json
from glove_stream.snapshots.mapped import MappedSnapshot, frequent_rows, tokenizer_of
from glove_stream.text.tokens.segmenting import UNSPACED_LETTER

log = logging.getLogger(__name__)

_MOST_UNSPACED_SHARE = 0.01
_LAYERS = ((".", "StaticEmbedding"), ("1_Normalize", "Normalize"))


def export_model2vec(snapshot: MappedSnapshot, folder: Path, top: int | None) -> int:
    """Returns the number of words."""
    table, words = snapshot.text_vectors, list(snapshot.words)
    rows = [row for row in frequent_rows(snapshot).tolist() if " " not in words[row]][:top]
    if tokenizer_of(snapshot).splits_unspaced:
        _check_unspaced(words, np.asarray(snapshot.counts))
    # One library leaves an unknown token out and the other averages it in, so it has a zero row.
    vocabulary = [tokenizer_json.UNKNOWN, *(words[row] for row in rows)]
    embeddings = np.vstack((np.zeros((1, table.shape[1]), np.float32), table[rows]))
    described = {
        "tokenizer.json": tokenizer_json.describe(tokenizer_of(snapshot), vocabulary),
        "config.json": {
            "model_type": "model2vec",
            "architectures": ["StaticModel"],
            "hidden_dim": table.shape[1],
            "normalize": True,
            "max_length": None,
            "text_space": snapshot.text_space,
        },
        "modules.json": [
            {"idx": n, "name": str(n), "path": path, "type": f"sentence_transformers.models.{kind}"}
            for n, (path, kind) in enumerate(_LAYERS)
        ],
    }
    files: dict[str, Iterable[bytes | memoryview]] = {
        name: [json.dumps(content, ensure_ascii=False).encode()]
        for name, content in described.items()
    }
    files["model.safetensors"] = _safetensors_header(embeddings), embeddings.data
    output_files(folder, "model2vec", files)
    return len(rows)


def _check_unspaced(words: list[str], counts: Longs) -> None:
    problem = "the model2vec format cannot split Chinese, Japanese, Thai and their like into words"
    is_word = np.array([" " not in word for word in words], np.bool_)
    is_unspaced = np.array([bool(UNSPACED_LETTER.search(word)) for word in words], np.bool_)
    share = counts[is_word & is_unspaced].sum() / max(1, counts[is_word].sum())
    if share > _MOST_UNSPACED_SHARE:
        raise GloveStreamError(f"{problem}, and they make up {share:.1%} of the tokens")
    log.warning("%s, so for such text it differs from encode", problem)


def _safetensors_header(embeddings: Floats) -> bytes:
    tensor = {"dtype": "F32", "shape": embeddings.shape, "data_offsets": [0, embeddings.nbytes]}
    header = json.dumps({"embeddings": tensor}).encode()
    header += b" " * (-len(header) % 8)  # so that the numbers are aligned
    return len(header).to_bytes(8, "little") + header
