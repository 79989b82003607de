"""The long-running process, and how others talk to it and watch it."""
