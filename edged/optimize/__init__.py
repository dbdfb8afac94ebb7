"""Rewriting the graph of a model so that it runs faster. Nothing here runs a model."""
