"""Output tensors to predictions, one file for each family of models."""
