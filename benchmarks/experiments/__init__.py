"""What the training experiments share: kept cells, tuning, and the writing of results."""
