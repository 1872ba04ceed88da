from types import SimpleNamespace

import numpy as np
import pytest

import irl_opt as irl
from tests.worlds import switch

GRID = irl.examples.gridworld()


def test_the_path_ends_at_zero_past_the_critical_l1():
    sweep = irl.sweep(GRID.mdp, GRID.policy, points=6)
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
    for l1 in ([], [-1], "many"):
        with pytest.raises(irl.InputError, match="l1"):
            irl.sweep(switch(), [1, 0], l1=l1)
    with pytest.raises(irl.InfeasibleError):
        irl.sweep(switch(), [0, 0])


def test_the_time_limit_is_for_the_whole_sweep(monkeypatch):
    now = [0.0]
    monkeypatch.setattr("irl_opt.runtime.deadline.time", SimpleNamespace(monotonic=lambda: now[0]))

    def a_minute_passes(step):
        now[0] += 60

    irl.sweep(switch(), [1, 0], points=3, time_limit=400, progress=a_minute_passes)
    with pytest.raises(irl.SolverError, match="time limit"):
        irl.sweep(switch(), [1, 0], points=9, time_limit=400, progress=a_minute_passes)


def test_every_way_to_the_critical_l1_agrees():
    shop = irl.examples.maintenance()
    given = {"features": shop.features, "subject_to": irl.Weights() <= 0}
    problem = shop.problem().subject_to(given["subject_to"])
    critical = irl.critical_l1(problem, scale={"wear": 4})
    assert irl.recover(shop.mdp, shop.policy, **given).critical_l1 == pytest.approx(critical)
    assert irl.sweep(shop.mdp, shop.policy, points=2, **given).critical_l1 == pytest.approx(
        critical
    )
    assert irl.critical_l1(problem) > 1.01 * critical
    assert irl.critical_l1(irl.Problem(switch(), [0, 0]), solver="piqp") == 0


def test_a_number_is_a_value_of_l1_as_in_recover():
    assert irl.sweep(switch(), [1, 0], l1=2).to_frame()["l1"].tolist() == [2]
