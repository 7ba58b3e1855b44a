class Error(Exception):
    """What mpkc raises, except for the TypeError of a wrongly typed argument."""

    __module__ = "mpkc"


class BadInput(Error, ValueError):
    """The call, or a file or tensor that it names, is wrong or not supported."""

    __module__ = "mpkc"


class Failure(Error, RuntimeError):
    """The GPU, the compiler, a download or a run failed, or a schedule is not safe."""

    __module__ = "mpkc"
