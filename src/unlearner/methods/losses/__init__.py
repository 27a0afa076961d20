"""Methods that are a loss on the tokens of the forget set."""
