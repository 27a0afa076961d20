"""What is to be forgotten. A target contains all that differs between kinds of request."""
