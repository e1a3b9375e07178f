"""Every way keepsight refuses something. A message names the cause and, where it can, what to do."""


class KeepsightError(Exception):
    """Base of every refusal."""


class BadInputError(KeepsightError, ValueError):
    """The caller gave something that cannot be used."""


class BadBoxError(BadInputError):
    """A box is malformed or does not touch the frame."""


class BadFrameError(BadInputError):
    """A frame cannot be decoded, or has a shape or type that is not supported."""


class BadOptionError(BadInputError):
    """A tracker's name or one of its options is unknown or out of range."""


class CapacityError(KeepsightError):
    """There is no room for another session, target or frame."""


class AccessError(KeepsightError):
    """The token or the client certificate is missing or wrong."""


class WeightsError(KeepsightError):
    """A tracker's weights are missing or damaged."""


class NotFoundError(KeepsightError, LookupError):
    """There is no such session, target or past frame."""


class SessionEndedError(KeepsightError):
    """The session was closed, was deleted, or was idle for too long."""


class UnavailableError(KeepsightError):
    """The server cannot be reached, is stopping, or lost the session's worker, and did not come back in time."""


class SourceError(BadInputError):
    """A video, a folder of images, a camera or a stream cannot be read."""
