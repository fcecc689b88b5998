"""The exception that the commands print without a traceback."""

INSTALL_MMPOSE = "pip install --no-deps mmpose==1.3.2"


class InputError(ValueError):
    """An invalid file, argument or config. The message names it and the cause."""
