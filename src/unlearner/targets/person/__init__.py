"""One person, to be erased from a model that was fine-tuned on their rows."""
