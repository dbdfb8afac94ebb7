"""Saved pictures and clips: choosing them on the way of a frame, and writing them on a thread."""
