import numpy as np
import pytest

import irl_opt as irl


def test_gaussians_follow_their_formula_in_the_order_of_their_names():
    basis = irl.GaussianBasis([0, 10], [1, 30], [2, 3], width=[0.5, 4], dimensions=[2, 0])
    values = dict(zip(basis.names, basis(np.array([[18, 99, 0.25]]))[0], strict=True))
    assert len(values) == 6
    assert values["gaussian 1,0"] == pytest.approx(np.exp(-(1.5**2 + 2**2) / 2))
    assert values["gaussian 0,1"] == pytest.approx(np.exp(-(0.5**2 + 0.5**2) / 2))


def test_the_mountain_cars_gaussians_sum_to_a_constant():
    states = np.c_[np.linspace(-1.2, 0.5, 50), np.zeros(50)]
    sums = irl.examples.mountain_car(cells=5).features(states).sum(axis=1)
    assert sums == pytest.approx(2.5066, abs=1e-3)


def test_each_tiling_has_one_tile_on_and_they_are_shifted():
    assert irl.TileBasis(0, 1, 4)(np.array([-3, 0.3, 0.99, 1])).argmax(1).tolist() == [0, 1, 3, 3]
    basis = irl.TileBasis([0, 0], [1, 1], 3, tilings=4)
    values = basis(np.random.default_rng(0).random((500, 2)))
    assert (values.reshape(500, 4, 9).sum(axis=2) == 1).all()
    assert len(np.unique(values, axis=0)) > 50
    assert len(set(basis.names)) == 36


def test_one_hot():
    basis = irl.OneHotBasis(["a", "b", "c"])
    assert basis(np.array([2, 0])).tolist() == [[0, 0, 1], [1, 0, 0]]
    assert basis.names == ("a", "b", "c")


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: irl.OneHotBasis(2)(np.array([0, -1])), "0 to 1, not -1"),
        (lambda: irl.GaussianBasis(1, 0, 3), "low must be below high"),
        (lambda: irl.GaussianBasis(0, np.inf, 3), "finite"),
        (lambda: irl.GaussianBasis(0, 1, 3, width=0), "width"),
        (lambda: irl.GaussianBasis(0, 1, 2.5), "whole number"),
        (lambda: irl.GaussianBasis([0, 0], [1, 1, 1], 3), "one for each axis"),
        (lambda: irl.GaussianBasis(0, 1, 3)(np.zeros((4, 2))), "a state has 2 coordinates"),
        (lambda: irl.TileBasis([0] * 8, 1, 100), "past the limit"),
    ],
)
def test_bad_input(use, message):
    with pytest.raises(irl.InputError, match=message):
        use()
