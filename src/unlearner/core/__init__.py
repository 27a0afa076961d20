"""Errors, text matching, files and caches, for every layer. Nothing here imports torch."""
