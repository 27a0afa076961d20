"""Find out what a model knows about a name, from the model's own text."""
