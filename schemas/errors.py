"""Failures that users should read as a message, not as a traceback."""


class LgesegError(Exception):
    """The work could not be done."""

    exit_status = 1


class InputError(LgesegError, ValueError):
    """A file, setting or argument is wrong; the message says which and why."""

    exit_status = 2


class PipelineError(LgesegError):
    """A library failed while the pipeline ran. The log has the details."""
