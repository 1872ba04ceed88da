import numpy as np
import pytest

import irl_opt as irl
from tests.worlds import switch

GRID = irl.examples.gridworld()


def test_the_path_ends_at_zero_past_the_critical_l1():
    sweep = irl.sweep(GRID.mdp, GRID.policy, l1=6)
    frame = sweep.to_frame()
    assert sweep.critical_l1 == pytest.approx(5.630274)
    assert frame["objective"][0] == pytest.approx(20.182447)
    assert frame["trivial"].tolist() == (frame["l1"] > sweep.critical_l1).tolist()
    assert (np.diff(frame[["norm", "margin"]], axis=0) <= 1e-9).all()
    assert frame["nonzero"].tolist() == (sweep.weights.abs() > 1e-6).sum(axis=1).tolist()
    assert [text.get_text()[:8] for text in sweep.plot().axes[2].texts] == ["λ₀ = 5.6"]


def test_on_a_cluster(cluster):
    sweep = irl.sweep(switch(), [1, 0], l1=[0, 0.5, 1.5, 2.5], executor=cluster)
    assert sweep.to_frame()["objective"].tolist() == pytest.approx([4, 3, 1, 0])


def test_bad_requests():
    for l1 in ([], [-1], 1, 0.5):
        with pytest.raises(irl.InputError, match="l1"):
            irl.sweep(switch(), [1, 0], l1=l1)
    with pytest.raises(irl.InfeasibleError):
        irl.sweep(switch(), [0, 0])
