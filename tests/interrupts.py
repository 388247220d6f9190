"""For tests that press Ctrl-C."""

import signal
from contextlib import contextmanager


@contextmanager
def interruptible():
    """Let this process and its children hear Ctrl-C, which a background job ignores."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
