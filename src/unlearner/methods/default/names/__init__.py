"""`default` for a name that the model learnt in pretraining."""
