"""The speed of the Fisher operators and of the recipes."""
