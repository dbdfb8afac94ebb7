"""Model files, and the worker processes that run them."""
