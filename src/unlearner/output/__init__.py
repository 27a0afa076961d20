"""The folders that a run writes: staged beside the output, and deleted only if they are ours."""
