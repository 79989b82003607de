"""How a file becomes documents: decoding, formats and tokens. Nothing here knows of a store."""
