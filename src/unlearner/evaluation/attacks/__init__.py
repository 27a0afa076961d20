"""Ways of bringing back what a model seems to have forgotten."""
