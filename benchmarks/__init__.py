"""Each module answers one question, and writes its table to ``results``."""
