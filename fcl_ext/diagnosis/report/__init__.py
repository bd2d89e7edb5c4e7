"""The content of `fcl diagnose`'s report."""

__all__: list[str] = []
