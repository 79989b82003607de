"""The ledger of what was read, and the rule that says which documents are new."""
