"""A way of speaking, known by examples."""
