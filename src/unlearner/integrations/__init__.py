"""The memory store, where agents are built. Each module needs the extra of its name."""
