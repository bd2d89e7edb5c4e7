"""What the harness learns, with each loss and remedy."""
