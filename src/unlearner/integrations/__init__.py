"""The memory store for agent frameworks. Each module needs the extra of the same name."""
