"""What the commands do with the state, other than counting and training."""
