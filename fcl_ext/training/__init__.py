"""The harness behind ``fcl train``, ``fcl evaluate`` and ``fcl embed``.

Its interface is those commands and the files that they write. The modules here are private.
"""

__all__: list[str] = []
