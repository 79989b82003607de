"""How a file becomes pieces: decoding, formats and tokens. Nothing here knows of a store."""
