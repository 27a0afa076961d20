"""Methods that train more than once, or from the start."""
