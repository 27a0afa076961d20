"""One module for each file format. Each turns a file's bytes into tables."""
