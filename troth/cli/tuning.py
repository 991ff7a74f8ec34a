"""Settings for a process that is Troth's alone. The Python functions leave their caller's process as it is."""

import atexit
import ctypes
import gc
import os
import sys
from contextlib import suppress

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def tune_process() -> None:
    # The referee shares the cores with its workers, so an idle thread spins for only as long as a wake-up would take.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Importing torch and transformers makes many lasting objects, which the collector would walk again and again.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if sys.platform == "linux":
        # glibc would hand each layer's activations back to the system, and fault them in again for the next.
        with suppress(AttributeError):
            mallopt = ctypes.CDLL(None).mallopt
            mallopt(_M_MMAP_THRESHOLD, 2**25)
            mallopt(_M_TRIM_THRESHOLD, 2**28)
