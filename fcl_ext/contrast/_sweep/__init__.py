"""The α sweep under both the operators and the estimators. It needs only torch and NumPy.

``rows.py`` reads the data, ``plan.py`` decides how to fit it, ``pencils/`` builds each pair of
covariances as planned, and ``solvers/`` finds their top eigenvectors. ``clusters.py`` adds ccPCA's
choice of α.
"""
