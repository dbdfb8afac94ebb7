"""`edged optimize`: trying the passes on a model, and keeping those that prove themselves."""
