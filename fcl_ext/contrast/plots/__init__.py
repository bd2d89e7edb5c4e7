"""The plots of `fcl contrast`, as matplotlib figures that show themselves in a notebook."""

from fcl_ext.contrast.plots._background import BackgroundPlots
from fcl_ext.contrast.plots._clusters import ClusterPlots

__all__ = ["BackgroundPlots", "ClusterPlots"]
