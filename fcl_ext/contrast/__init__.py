"""Contrastive PCA and ccPCA as scikit-learn transformers."""

from fcl_ext.contrast._ccpca import CCPCA
from fcl_ext.contrast._cpca import CPCA, AlphaPath

__all__ = ["CCPCA", "CPCA", "AlphaPath"]

# Pickles name a class by its module, so they must see the one that will never move.
for _public in AlphaPath, CCPCA, CPCA:
    _public.__module__ = __name__
