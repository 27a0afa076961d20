"""Methods that move hidden states."""
