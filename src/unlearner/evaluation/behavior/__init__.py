"""The audit of a behaviour, which has continuations in place of questions."""
