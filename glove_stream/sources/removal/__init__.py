"""Taking text out: forgetting, expiry, and edits that replace."""
