"""The event log: one file with the events, their counts, the time watched and the state."""
