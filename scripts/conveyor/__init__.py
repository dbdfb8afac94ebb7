"""The demo: a generated conveyor with known truth, a detector trained on it, and the runner."""
