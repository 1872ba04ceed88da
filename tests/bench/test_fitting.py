import numpy as np
import pytest

from irl_opt.bench.targets import chain, fitting


def test_the_fits_by_hand_find_the_same_weights():
    errors = [target for target in fitting.targets(True) if "error" in target.what]
    assert len(errors) == 3 and all(target.met for target in errors)


@pytest.mark.parametrize("estimated", [False, True])
def test_the_whole_chain_against_the_truth(estimated):
    """Each option is on in some world, beside the others as they are drawn."""
    found = []
    for seed, option in enumerate(chain.OPTIONS):
        rng = np.random.default_rng([seed, estimated])
        world = chain.with_options(rng, **{"discount": False, option: True})
        found.append(chain.trial(world, rng, estimated=estimated, draws=80))
    weights, change, alarms, improved, lost, refused = np.mean(found, axis=0)
    assert weights > 0.8 and change > 0.8 and improved > 0 and alarms == lost == refused == 0


def test_the_benchmark_has_every_figure_of_every_setting(monkeypatch):
    monkeypatch.setattr(chain, "SETTINGS", {"severity": (chain.severity, False)})
    assert [target.relation for target in chain.targets(True)] == [">=", "<="] * 2 + ["<="] * 3
