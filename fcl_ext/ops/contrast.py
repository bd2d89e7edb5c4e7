"""The cPCA operators."""
