"""The broker connection and all that travels over it."""
