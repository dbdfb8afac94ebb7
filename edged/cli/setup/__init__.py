"""The steps of `edged init`."""
