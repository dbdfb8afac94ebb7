"""Measures edged beside the loop that anyone would write first, against the targets for speed."""
