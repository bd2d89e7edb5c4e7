"""Remedies for feature suppression that drop into any training loop."""
