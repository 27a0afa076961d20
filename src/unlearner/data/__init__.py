"""Plain records, text rules and files. Nothing here imports torch."""
