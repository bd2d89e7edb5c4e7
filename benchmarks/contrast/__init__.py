"""The speed and the verdicts of contrastive PCA."""
