"""What sets each cluster of a spreadsheet apart. Needs `pip install ".[contrast]"`.

For a whole report, run `fcl contrast examples/wine.xlsx --label cultivar` instead.
"""

from pathlib import Path

import numpy as np

from fcl_ext import CCPCA
from fcl_ext.contrast.plots import ClusterPlots
from fcl_ext.tables import read_table

table = read_table(Path(__file__).with_name("wine.xlsx"), label="cultivar")
print(*table.notes, sep="\n")

model = CCPCA().fit(table.values, table.labels)
for cluster, contributions in zip(table.clusters, model.contributions_, strict=True):
    strongest = np.argsort(-np.abs(contributions))[:3]
    features = (f"{table.features[at]} {contributions[at]:+.2f}" for at in strongest)
    print(f"{cluster}: {', '.join(features)}")

plots = ClusterPlots(
    model, table.values, table.labels, features=table.features, names=table.clusters
)
plots.heatmap().savefig("contributions.png")
print("Wrote contributions.png")
