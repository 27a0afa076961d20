"""Shortcuts that give the results of a padded batch in less time."""
