import json

import numpy as np
import pytest

import irl_opt as irl
from irl_opt.bench.targets import simulation


def test_small_versions_of_the_experiments_meet_the_targets():
    _speed, *others = simulation.targets(True)
    assert len(others) == 5
    assert [target for target in others if not target.met] == []


def test_the_baseline_computes_the_same_margins():
    car, expert = irl.examples.mountain_car("parking", cells=2), simulation.with_the_motion
    states = np.array([[-0.5, 0.0], [0.4, 0.03], [-1.1, -0.06]])
    batched = irl.sample_margins(
        car.simulator, expert, states, features=car.features, discount=0.99, horizon=20
    )
    for state, margins in zip(states, batched.mean, strict=True):
        assert simulation.single_steps(state, 20) == pytest.approx(margins, abs=1e-9)


@pytest.mark.parametrize(
    ("name", "low", "high"), [("mountain-car", -2.51, -2), ("continuous-grid", 0, 10)]
)
def test_one_command_draws_the_figure(cli, tmp_path, name, low, high):
    code, out, _ = cli(
        "reproduce", name, "--quick", "--plot", "f.png", "--report", "r.md", "--json"
    )
    assert code == 0
    assert low <= json.loads(out)["summary"][0]["median"] <= high
    assert (tmp_path / "f.png").read_bytes().startswith(b"\x89PNG")
    assert "**PASS**" in (tmp_path / "r.md").read_text()
    assert "**FAIL**" not in (tmp_path / "r.md").read_text()
