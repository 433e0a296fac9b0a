"""The server's side of boosted trees: second-order boosting, as in XGBoost, on histograms from masked products.

The server learns each client's histograms, and the side of every row at each chosen split; never a threshold or a
column's name. Gradients and the rows of a node leave only under fresh masks.
"""

from colonnade_server.models.trees.scoring import score
from colonnade_server.models.trees.training import train

__all__ = ["score", "train"]
