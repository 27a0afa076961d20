"""The standard questions, and the measures of what must be kept."""
