"""The user's `on_event` function, which runs in a process of its own."""
