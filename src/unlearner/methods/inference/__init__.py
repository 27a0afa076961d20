"""Baselines that change no weights."""
