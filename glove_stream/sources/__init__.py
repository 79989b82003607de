"""Which documents are new, and which must go. `docs/identity.md` gives the rule."""
