import numpy as np
import pytest

from colonnade.report.charts import Line, line_chart


@pytest.mark.parametrize(
    "values", [[0.0], [0.69, 0.69], [1e-9, 3e-9], [-4e7, 9e8], [1000.001, 1000.002], [-5.0, -5.0], [0.3, 0.7]]
)
def test_an_axis_encloses_any_values_with_a_few_distinct_ticks(values):
    ticks = line_chart([Line("", np.arange(len(values)), np.array(values))], "", "").y.ticks
    assert 2 <= len(set(ticks)) == len(ticks) <= 7
    assert ticks[0] <= min(values) + 1e-15 and max(values) <= ticks[-1] + 1e-15
