"""Start, stop, reload, supervision and health."""
