"""What the products share, and what knows none of them. Nothing here is public."""
