"""Recognise what a table's columns mean, and build its records."""
