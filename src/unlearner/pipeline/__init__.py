"""One configuration and one set of stages, behind `forget`, `audit`, `bench` and the memory."""
