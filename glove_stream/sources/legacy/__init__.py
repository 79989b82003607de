"""Recognising text that a store of an older format counted."""
