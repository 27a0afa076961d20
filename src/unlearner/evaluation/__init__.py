"""The audit: measure what a model has lost and kept. No method can import this."""
