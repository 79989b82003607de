"""The words of a store: their keys, ids and rows."""
