"""The helper models that are used where the user names none."""

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
JUDGES = {"toxicity": "unitary/toxic-bert"}
"""By behaviour. Any other is judged by a classifier fitted to its own held-back examples."""
