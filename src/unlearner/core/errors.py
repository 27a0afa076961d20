"""The errors that the package raises."""


class UnlearnerError(Exception):
    """An error whose message is complete enough to show without a traceback."""


class InputError(UnlearnerError, ValueError):
    """The request cannot be carried out as given. The command exits with 2."""


class RunError(UnlearnerError, RuntimeError):
    """Work started and failed, and no model was written. The command exits with 1."""


class LostProcess(RunError):
    """Another process of the same run died. The run can be resumed from its last save."""
