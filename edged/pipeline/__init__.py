"""The step from a frame to a report, and which camera goes next."""
