"""The model behind `classify`, learned from the stored labels. `docs/design.md` describes it."""
