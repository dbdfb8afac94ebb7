"""Measures what the catalog stores."""
