"""A row that counts n times gives what n such rows give."""

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import irl_opt as irl
from irl_opt.cli import app
from irl_opt.model.logs.decisions import as_decisions
from irl_opt.model.logs.log import written_out

MODES = pd.DataFrame({"state": "home", "action": ["bus", "car"], "count": [90, 10]})
HOME = irl.MDP(np.ones((2, 1, 1)), 0.0, states=["home"], actions=["bus", "car"])
BUS = {"bus": np.array([[1.0, 0.0]])}


@pytest.fixture(scope="module")
def world():
    """A model, its features, a table of episodes with counts, and the same written out."""
    rng = np.random.default_rng(0)
    mdp = irl.MDP(rng.dirichlet(np.ones(5), (2, 5)), 0.9)
    features = {"x": rng.normal(size=(5, 2)), "y": rng.normal(size=(5, 2))}
    log = irl.sample_log(mdp, rng.dirichlet([3, 3], 5), episodes=30, steps=6)
    table = pd.DataFrame({"episode": log.episode, "state": log.state, "action": log.action})
    table["count"] = rng.integers(0, 5, 30)[log.episode]
    copies = [
        table[table["count"] > i].assign(episode=lambda x, i=i: 5 * x["episode"] + i)
        for i in range(5)
    ]
    long = pd.concat(copies).drop(columns="count")
    return mdp, features, table, irl.read_log(long)


@pytest.mark.parametrize("name", ["count", "Frequency", "freq"])
@pytest.mark.parametrize("episodes", [{}, {"episode": [1, 2]}])
def test_totals_have_the_standard_error_of_their_decisions(name, episodes):
    log = irl.read_log(MODES.assign(**episodes).rename(columns={"count": name}))
    row = irl.fit(HOME, log, features=BUS).assess().intervals.loc["bus"]
    assert row["weight"] == pytest.approx(np.log(9), abs=1e-4)
    assert row["standard_error"] == pytest.approx((1 / 90 + 1 / 10) ** 0.5, rel=0.01)


@pytest.mark.parametrize("times", [1, 10**8])
def test_resamples_of_totals_vary_as_their_decisions_do(times):
    log = irl.read_log(MODES.assign(count=[900 * times, 100 * times]))
    decisions, rng = as_decisions(HOME, log, np.random.default_rng(0)), np.random.default_rng(1)
    n = decisions.n_groups
    counts = np.array([decisions.counts(x)[0] for x in rng.multinomial(n, np.ones(n) / n, 400)])
    assert decisions.counts() == pytest.approx(log.counts())
    shares = counts[:, 0] / counts.sum(axis=1)
    assert shares.std() == pytest.approx((0.09 / 1000 / times) ** 0.5, rel=0.15)


def test_counted_episodes_are_fitted_as_if_written_out(world):
    mdp, features, table, long = world
    short, full = (
        irl.fit(mdp, log, features=features, l1=0, mistakes=False).assess()
        for log in (irl.read_log(table), long)
    )
    pd.testing.assert_frame_equal(short.intervals, full.intervals, rtol=1e-5)
    assert short.spread_test.ratio == pytest.approx(full.spread_test.ratio)
    assert short.discount_test.p_value == pytest.approx(full.discount_test.p_value, rel=1e-4)
    assert short.episodes.sum()[:2].tolist() == pytest.approx(full.episodes.sum()[:2].tolist())


def test_every_other_reader_counts_them_too(world):
    mdp, features, table, long = world
    short = irl.read_log(table)
    estimated = [irl.estimate_mdp(log, 0.9, unseen="stay") for log in (short, long)]
    assert estimated[0].matrix.toarray() == pytest.approx(estimated[1].matrix.toarray())
    assert estimated[0].start == pytest.approx(estimated[1].start)
    pd.testing.assert_frame_equal(estimated[0].coverage, estimated[1].coverage)
    for given in (None, features):
        one, other = (irl.apprentice(mdp, x, features=given).goal for x in (short, long))
        assert one.expectations == pytest.approx(other.expectations)
        assert (one.episodes, one.unseen) == pytest.approx((other.episodes, other.unseen))
    for name in ("state", "action", "time", "next_state", "episode"):
        assert getattr(written_out(short), name).tolist() == getattr(long, name).tolist()


def test_sampling_weights_give_the_same_intervals_at_any_scale(world):
    mdp, features, table, _ = world
    one, other = (
        irl.fit(mdp, irl.read_log(x, weight="w"), features=features, l1=0, mistakes=False).assess()
        for x in (table.assign(w=table["count"] / 7), table.assign(w=table["count"] / 70))
    )
    pd.testing.assert_frame_equal(one.intervals, other.intervals, rtol=1e-4)


@pytest.mark.parametrize("more", [{}, {"step": [0, 0, 1]}, {"episode": "Ann"}])
def test_totals_do_not_follow_each_other(more):
    rows = {"state": [0, 1, 1], "action": [0, 0, 1], "count": [5, 3, 0], **more}
    log = irl.read_log(pd.DataFrame(rows))
    assert log.tallied
    assert log.next_state.tolist() == [-1, -1]
    assert log.counts().tolist() == [[5, 0], [3, 0]]
    with pytest.raises(irl.InputError, match="rows are totals"):
        irl.feature_expectations(irl.MDP([np.eye(2)] * 2, 0.9), log)


def test_totals_of_transitions_give_a_model():
    rows = {"state": [0, 0, 1], "action": "go", "next_state": [0, 1, 0], "n": [3, 1, 0.5]}
    mdp = irl.estimate_mdp(irl.read_log(pd.DataFrame(rows), weight="n"), 0.9)
    assert mdp.matrix.toarray().tolist() == [[0.75, 0.25], [1, 0]]
    assert mdp.coverage["evidence"].tolist() == [4, 0.5]


def test_a_step_of_no_weight_keeps_its_episode_in_order():
    rows = {"step": [0, 1, 2], "state": [0, 1, 0], "action": 0, "count": [1, 0, 2]}
    log = irl.read_log(pd.DataFrame(rows))
    assert log.next_state.tolist() == [1, 0, -1]
    assert log.counts().tolist() == [[3], [0]]


@pytest.mark.parametrize(
    ("counts", "message"),
    [([1, -2], "is negative"), ([0, 0], "add up to 0"), (["a", "b"], "weight=False")],
)
def test_bad_counts_are_refused(counts, message):
    with pytest.raises(irl.InputError, match=message):
        irl.read_log(MODES.assign(count=counts))
    assert irl.read_log(MODES.assign(count=counts), weight=False, episode=False).counts().sum() == 2


def test_only_the_usual_names_are_taken_unasked():
    table = MODES.rename(columns={"count": "weight"})
    assert irl.read_log(table).counts().sum() == 2
    with pytest.raises(irl.InputError, match=r"no column 'n'.*weight= \(--weight\)"):
        irl.read_log(table, weight="n")


def test_the_command_names_the_column(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    MODES.rename(columns={"count": "n"}).assign(next_state="home").to_csv("log.csv", index=False)
    (tmp_path / "features.csv").write_text("state,action,bus\nhome,bus,1\nhome,car,0\n")
    command = "fit --log log.csv --features features.csv --discount 0 --weight n"
    shown = CliRunner().invoke(app, command.split()).output
    assert "100 decisions, counted from 2 rows" in shown
