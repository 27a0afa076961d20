"""One module for each kind of file, each turning its bytes into tables."""
