"""The content of `fcl contrast`'s reports."""

__all__: list[str] = []
