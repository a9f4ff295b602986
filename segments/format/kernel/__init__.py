"""The per-batch and per-record loops, in C where it was built and in plain Python otherwise.

`twin/` is the reference: each function there documents its namesake in `native/`, and property tests hold the two
equal. Both take buffers and do no I/O. `SEGSCOPE_KERNEL=python` chooses the twin.

The C functions release the GIL, so threads can run them side by side. The exceptions are those that make or read a
Python object for each record. A key map has no lock: only one thread may use it at a time.
"""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING or os.environ.get("SEGSCOPE_KERNEL") == "python":
    from segments.format.kernel import twin as kernel
else:
    try:
        from segments.format.kernel import compiled as kernel
    except ImportError:
        from segments.format.kernel import twin as kernel

__all__ = ["kernel"]
