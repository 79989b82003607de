"""The LMDB file and its folder. No other part of the package imports lmdb."""
