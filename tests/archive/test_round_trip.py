"""A result of any kind comes back whole, and nothing can join one without a place in the file."""

import dataclasses
import pickle
from functools import cached_property

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import irl_opt as irl
from irl_opt.algorithms.fit.descent import Fitter
from irl_opt.algorithms.fit.optimiser.objective import Search
from irl_opt.archive.file import KINDS
from irl_opt.logit.likelihood import Logit
from irl_opt.logit.loss import LogitLoss
from irl_opt.lp.session import Session
from irl_opt.model.labels.names import Labels
from irl_opt.model.planning.chain import Chain
from tests.archive.cases import CASES

STORED = {
    "MDP": "states actions allowed terminal links stacking matrix criterion start start_is_given "
    "coordinates network evidence",
    "Features": "mdp matrix names per_action by_move by_state _original",
    "Log": "episodes states actions episode state action time next_state terminated line source "
    "weight step tallied link destination by_link",
    "Stacking": "added repeated members",
    "Evidence": "mdp counts log",
    "Problem": "mdp expert _features objective maximizing constraints _scope",
    "Scope": "names features expert sources _orders",
    "Point": "scope weights unit weight_units variables constants precision _evaluated _judged",
    "Fit": "solution decisions seed _features _maximum _solver",
    "Maximum": "fitter descent profile l1_search folds mistakes_in_doubt suspected_rate misfit "
    "intercept_in_doubt",
    "Fitter": "features constraints region intercept mistakes routes moves",
    "Descent": "search l1 objective separated",
    "Search": "loss rounds converged previous",
    "Profile": "fits decisions",
    "Parameters": "weights intercept mistake_log_odds discount",
}
"""The fields of the classes that are not stored field by field, all of which have been seen to."""
CACHES = {"_orders", "_evaluated", "_judged", "_known_sizes", "_scope"}
COMPUTED = {
    Logit: ("features", "parameters", "choices"),
    LogitLoss: ("logit", "value"),
    Search: ("loss", "rounds", "converged"),
    Chain: ("policy",),
}
"""What must agree in the objects that loading computes. The rest of them is working state."""


def parts_of(value):
    """An object's attributes, less what it computes on demand."""
    names = {*vars(value), *getattr(value, "__dataclass_fields__", ())} - CACHES
    names = [x for x in names if not isinstance(getattr(type(value), x, None), cached_property)]
    names = next((own for kind, own in COMPUTED.items() if isinstance(value, kind)), names)
    return {name: getattr(value, name) for name in sorted(names)}


def assert_alike(one, other, path, seen):
    if (id(one), id(other)) in seen:
        return
    seen[id(one), id(other)] = one, other
    if isinstance(one, np.generic):
        one = one.item()
    assert type(one) is type(other.item() if isinstance(other, np.generic) else other), path
    if sparse.issparse(one):
        assert_alike(one.toarray(), other.toarray(), path, seen)
    elif isinstance(one, np.ndarray | float):
        np.testing.assert_allclose(one, other, 1e-7, 1e-9, err_msg=path, strict=True)
    elif isinstance(one, pd.DataFrame | pd.Series):
        pd.testing.assert_frame_equal(pd.DataFrame(one), pd.DataFrame(other), obj=path)
    elif isinstance(one, Labels):
        assert (repr(one), one.parts) == (repr(other), other.parts), path
    elif isinstance(one, tuple | list | dict):
        assert len(one) == len(other), path
        items = (list(x.items()) if isinstance(x, dict) else x for x in (one, other))
        for i, pair in enumerate(zip(*items, strict=True)):
            assert_alike(*pair, f"{path}[{i}]", seen)
    elif type(one).__module__.startswith("irl_opt"):
        parts, others = parts_of(one), parts_of(other)
        assert parts.keys() == others.keys(), path
        for name, part in parts.items():
            assert_alike(part, others[name], f"{path}.{name}", seen)
    else:
        assert one == other, path


@pytest.fixture(params=CASES)
def pair(request, tmp_path, monkeypatch):
    """A result, and its copy from a file. Loading it solved no program and fitted nothing."""
    result = CASES[request.param]()
    result.save(tmp_path / "result.npz")
    with monkeypatch.context() as forbidden:
        for owner, name in ((Fitter, "fit"), (Session, "solve"), (pickle, "loads")):
            forbidden.delattr(owner, name)
        return result, irl.load(tmp_path / "result.npz")


def test_it_comes_back_whole_and_predicts_the_same(pair):
    result, loaded = pair
    seen = {}
    assert_alike(result, loaded, "result", seen)
    for value, _ in seen.values():
        assert_fields_are_seen_to(value)
    predictions = [irl.predict(x, draws=3).to_frame() for x in pair]
    pd.testing.assert_frame_equal(*predictions, rtol=1e-6, atol=1e-8)
    assert repr(result) == repr(loaded)


def assert_fields_are_seen_to(value):
    """A new field may have its default in every case here, so comparing values would miss it."""
    if not dataclasses.is_dataclass(value):
        return
    names = [field.name for field in dataclasses.fields(value)]
    advice = f"store the new field of {type(value).__name__} in irl_opt/archive, or refuse it there"
    if known := STORED.get(type(value).__name__.removeprefix("Estimated")):
        assert set(names) - {"coverage"} == set(known.split()), advice
    elif kind := next((x for x in KINDS if x.stands_for is type(value)), None):
        # A recovery repeats its model and its features.
        assert len(names) == len(kind.fields(value)) - 2 * (kind.name == "recovery"), advice


def test_the_cases_cover_what_they_are_named_for():
    found = {name: make() for name, make in CASES.items()}
    assert len(found["exceptions"].exceptions) == 1 and not found["exceptions"].observed.all()
    assert not found["sparse_from_a_few"].observed.all()
    assert found["joint_with_pools"]._maximum.fitter.moves
    assert found["counts"].decisions.log.tallied
    assert found["network"]._maximum.fitter.routes and found["network"].mdp.links.parallel.any()
    assert found["estimated_discount"].discount_profile is not None
    assert found["searched_penalty"].l1_search is not None


@pytest.mark.parametrize("pair", ["whole_routes", "joint_with_pools"], indirect=True)
def test_its_report_its_program_and_its_safe_policy_are_the_same(pair):
    reports = [[x.mark for x in result.outputs().report().verdicts] for result in pair]
    assert reports[0] == reports[1]
    result, loaded = pair
    assert loaded.problem.solve().objective == pytest.approx(result.problem.solve().objective)
    baseline = result.mdp.allowed / result.mdp.allowed.sum(axis=1, keepdims=True).clip(1)
    gains = [irl.improve(x, baseline=baseline, draws=20).gain for x in pair]
    assert gains[0] == pytest.approx(gains[1], rel=1e-5)


@pytest.mark.parametrize("pair", ["estimated_discount", "network"], indirect=True)
def test_a_fit_has_the_same_intervals(pair):
    pd.testing.assert_frame_equal(*(x.assessment.to_frame() for x in pair), rtol=1e-5)
