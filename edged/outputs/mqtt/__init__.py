"""MQTT: the connection to the broker, and the messages that travel over it."""
