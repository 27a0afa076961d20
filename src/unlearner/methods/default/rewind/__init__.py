"""`default` for what a model learnt in fine-tuning, where the base model is known."""
