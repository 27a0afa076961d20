"""Make a language model forget, keep the rest, and show the evidence."""
