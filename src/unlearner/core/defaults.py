"""The default helper models."""

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
JUDGES = {"toxicity": "unitary/toxic-bert"}
"""By behaviour. For any other behaviour, a classifier is fitted to its held-out examples."""
