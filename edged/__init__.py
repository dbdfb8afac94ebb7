"""Runs a TensorFlow Lite model on cameras and publishes what it sees over MQTT."""

__version__ = "0.1.0"
