"""The YAML file: its schema, and loading with line numbers."""
