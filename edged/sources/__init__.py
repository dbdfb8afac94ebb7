"""Frames from network streams, local cameras and files."""
