"""The configuration and the stages that `forget`, `audit`, `bench` and `memory forget` share."""
