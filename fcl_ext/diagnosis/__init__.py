"""``fcl_ext.diagnose``, which is in api.py, and what it measures. No name here is public."""

__all__: list[str] = []
