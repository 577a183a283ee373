import numpy as np
import pandas as pd
import pytest

from gpformula import GpError
from gpformula.design.design import Design

DATA = pd.DataFrame({"y": [1.0, 3, 2, 5, 4, np.nan], "x": [1.0, 2, 4, 3, 6, 5], "g": ["c", "b", None, "c", "b", "a"]})


@pytest.mark.parametrize(
    "cluster", ["g", DATA.g, DATA.g.astype("category"), [7, 2.5, np.nan, 7, 2.5, 1], DATA.g.map({"c": (2,), "b": (1,)})]
)
def test_clusters_are_counted_on_the_kept_rows(cluster):
    design = Design("y ~ x", DATA, {}, cluster=cluster)
    assert design.index.tolist() == [0, 1, 3, 4]
    assert design.clusters.tolist() == [1, 0, 1, 0]


def test_dot_leaves_the_cluster_out_and_the_settings_bring_it_back():
    design = Design("y ~ .", DATA, {}, cluster="g")
    again = Design("y ~ x", pd.DataFrame(dict(design.columns)), {}, **design.settings)
    assert design.term_names == ["x"]
    assert (again.cluster_name, again.clusters.tolist()) == ("g", [1, 0, 1, 0])


@pytest.mark.parametrize(("cluster", "message"), [([1, 1, 1, 1, 1, 2], "one cluster"), ("h", "not a column")])
def test_bad_clusters_are_named(cluster, message):
    with pytest.raises(GpError, match=message):
        Design("y ~ x", DATA, {}, cluster=cluster)
