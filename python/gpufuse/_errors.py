"""What the package raises and warns of."""

import enum


class Status(enum.IntEnum):
    """The loader's gfb_status, and one value for the compiler."""

    COMPILE = -1
    ARGUMENT = 1
    FILE = 2
    DAMAGED = 3
    TOO_NEW = 4
    HOST_MEMORY = 5
    NO_DEVICE = 6
    NO_TARGET = 7
    DEVICE_MEMORY = 8
    DRIVER = 9
    DEVICE_LOST = 10
    OVERFLOW = 11
    SELF_TEST = 12
    STATE_FULL = 13
    DATA_SIZE = 14


class Error(Exception):
    """Any failure. `driver_code` is OpenCL's own error code, or 0."""

    __module__ = "gpufuse"

    def __init__(self, message: str, status: Status = Status.ARGUMENT, driver_code: int = 0) -> None:
        super().__init__(message)
        self.message = message
        self.status = status
        self.driver_code = driver_code


class CompileWarning(UserWarning):
    """A warning of gpufusec's."""

    __module__ = "gpufuse"


class OverflowWarning(RuntimeWarning):
    """A value was too large for fp16, so the outputs of that run may be wrong."""

    __module__ = "gpufuse"
