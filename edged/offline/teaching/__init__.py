"""`edged teach`: a classifier or a detector, made from an embedding model and a few pictures."""
