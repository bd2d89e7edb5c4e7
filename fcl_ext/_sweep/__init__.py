"""The α sweep under both the contrast operators and the estimators. Needs only torch and NumPy."""
