"""What the store knows of each document: its state, where its tokens lie, and its tags."""
