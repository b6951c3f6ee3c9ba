"""The one error that is meant for users' eyes."""


class PerceptideError(Exception):
    """Something that the user can mend. The message names what was found, where, and what to do.

    The command line prints it without a traceback and exits 1.
    """
