"""The audit's questions on a name. They share no prompt and no text with training's."""
