"""One module for each subcommand of ``fcl``, with ``add_arguments`` and ``run``."""
