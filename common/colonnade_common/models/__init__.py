"""One folder for each model: its settings, its `Spec` and its program. Code elsewhere asks the `Spec`."""

from typing import Literal

from colonnade_common.models.linear.spec import LINEAR
from colonnade_common.models.network.spec import NETWORK
from colonnade_common.models.scorecard.spec import SCORECARD
from colonnade_common.models.spec import Spec
from colonnade_common.models.trees.spec import TREES

ModelName = Literal["splitnn", "linear", "trees", "scorecard"]
SPECS: dict[str, Spec] = {spec.name: spec for spec in (NETWORK, LINEAR, TREES, SCORECARD)}
