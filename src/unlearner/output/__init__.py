"""The files that a run writes. Only files that unlearner wrote are ever replaced or deleted."""
