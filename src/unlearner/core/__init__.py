"""Errors, text rules, files and caches, which every layer uses. Nothing here imports torch."""
