"""``validate``: refits to halves of the rows, and their tests on the other halves."""
