"""Tracks, zones and lines. No I/O, and no clock of its own."""
