"""The types that the other packages share, and their JSON."""
