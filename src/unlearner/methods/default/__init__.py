"""The default method, with an objective for each kind of target."""
