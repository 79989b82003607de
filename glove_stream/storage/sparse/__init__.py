"""Large sparse tables of whole numbers, as sorted runs in LMDB."""
