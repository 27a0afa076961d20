"""The audit: measure what a model has forgotten and what it has kept. No method can import this."""
