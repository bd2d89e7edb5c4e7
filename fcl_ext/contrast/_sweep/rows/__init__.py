"""A table's rows: one protocol, its dense, sparse and tensor forms, and rows in groups."""
