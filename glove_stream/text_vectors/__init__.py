"""The table behind `encode`, learned from the stored text. `docs/design.md` gives the method."""
