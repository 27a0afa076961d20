"""One module for each published benchmark, and the parts of RWKU."""
