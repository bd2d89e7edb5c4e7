"""The work of `fcl contrast`: it reads and prepares the tables, fits, tests and describes."""
