"""Alerts: the rules, the output that stores what they fire, and its delivery through Apprise."""
