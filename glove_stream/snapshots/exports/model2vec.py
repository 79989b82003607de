"""The text vectors as a folder that model2vec and sentence-transformers load."""

import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from glove_stream.machine.arrays import Floats
from glove_stream.machine.durable import output_files
from glove_stream.snapshots.exports import tokenizer_json
from glove_stream.snapshots.mapped import MappedSnapshot, frequent_rows, tokenizer_of

_LAYERS = ((".", "StaticEmbedding"), ("1_Normalize", "Normalize"))


def export_model2vec(snapshot: MappedSnapshot, folder: Path, top: int | None) -> int:
    """Returns the number of words."""
    table, words = snapshot.text_vectors, list(snapshot.words)
    rows = [row for row in frequent_rows(snapshot).tolist() if " " not in words[row]][:top]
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


def _safetensors_header(embeddings: Floats) -> bytes:
    tensor = {"dtype": "F32", "shape": embeddings.shape, "data_offsets": [0, embeddings.nbytes]}
    header = json.dumps({"embeddings": tensor}).encode()
    header += b" " * (-len(header) % 8)  # so that the numbers are aligned
    return len(header).to_bytes(8, "little") + header
