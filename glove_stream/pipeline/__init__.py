"""The stages joined up: ingest, train, publish, and upkeep of their state."""
