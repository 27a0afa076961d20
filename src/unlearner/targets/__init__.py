"""What is to be forgotten. A target owns all that differs between names, records and behaviours."""
