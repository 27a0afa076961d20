"""Examples, probes and training sets, and the readers of files. Nothing here imports torch."""
