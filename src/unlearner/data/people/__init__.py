"""Find the rows about one person in a training file, and write the file without them."""
