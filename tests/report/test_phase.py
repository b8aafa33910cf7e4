from itertools import product

import pandas as pd
import pytest

import erg_graphdb as erg

TABLE = pd.DataFrame(
    {"x": x, "y": y, "method": method, "overlap": x * y / 10, "information_degree": x / 2.5}
    for x, y, method in product([1, 2, 3], [1, 3], ["default", "gbg"])
)


def test_a_map_has_a_panel_for_each_method_with_its_threshold_curve():
    *panels, _ = erg.phase_diagram(TABLE, "x", "y").axes
    assert [panel.get_title() for panel in panels] == ["default", "gbg"]
    mesh, curve = panels[0].collections
    assert mesh.get_array()[1].tolist() == [0.3, 0.6, 0.9]
    assert curve.get_paths()[0].vertices[:, 0] == pytest.approx(2.5)


def test_one_axis_gives_a_line_for_each_method():
    default, _, threshold = erg.phase_diagram(TABLE, "x").axes[0].lines
    assert default.get_ydata() == pytest.approx([0.2, 0.4, 0.6])
    assert threshold.get_xdata() == pytest.approx([2.5, 2.5])


@pytest.mark.parametrize(("axis", "message"), [("z", "no column 'z'"), ("method", "two or more")])
def test_an_axis_must_be_a_column_of_numbers(axis, message):
    with pytest.raises(erg.InputError, match=message):
        erg.phase_diagram(TABLE, axis)
