import numpy as np
import pandas as pd
import pytest

import irl_opt as irl


def log_of(*rows, columns=("episode", "step", "state", "action")):
    return irl.read_log(pd.DataFrame(rows, columns=list(columns)))


def walk(*steps):
    return log_of(*((0, t, s, a) for t, (s, a) in enumerate(steps)))


def row(mdp, state, action):
    p = mdp.transitions[mdp.actions.find(action)].toarray()[mdp.states.find(state)]
    return {s: x for s, x in zip(mdp.states, p, strict=True) if x}


WEAR = [(0, "run"), (0, "run"), (1, "run"), (2, "fix"), (0, "run"), (1, "fix"), (1, "run")]


def test_frequencies_approach_the_true_model():
    true = irl.examples.maintenance(5).mdp
    log = irl.sample_log(true, np.full(true.shape, 1 / 3), episodes=200, steps=500)
    mdp = irl.estimate_mdp(log, 0.9)
    assert np.abs((mdp.matrix - true.matrix).toarray()).max() < 0.05
    assert mdp.start == pytest.approx(true.start)
    assert set(mdp.coverage["source"]) == {"observed"}


def test_unseen_pairs_are_named():
    with pytest.raises(
        irl.InputError, match=r"(?s)2 of its pairs.*'fix' in state 0.*pool"
    ) as error:
        irl.estimate_mdp(walk(*WEAR), 0.9)
    assert "'run' in state 2" in str(error.value)
    table = irl.coverage(walk(*WEAR)).set_index(["state", "action"])
    assert table.loc[(1, "run")].tolist() == [2, 1, 1, "observed"]
    assert table.loc[(0, "fix")].tolist() == [0, 0, 0, "unseen"]


@pytest.mark.parametrize(
    "pool", ["fix", ["fix"], {"fix": "anywhere"}, lambda s, a: "all" if a == "fix" else None]
)
def test_a_pool_shares_its_transitions(pool):
    mdp = irl.estimate_mdp(walk(*WEAR), 0.9, pool=pool, unseen="stay")
    assert [row(mdp, s, "fix") for s in range(3)] == [{0: 0.5, 1: 0.5}] * 3
    assert row(mdp, 0, "run") == pytest.approx({0: 1 / 3, 1: 2 / 3})
    assert row(mdp, 2, "run") == {2: 1}
    assert mdp.coverage["source"].value_counts()["assumed to stay"] == 1


def test_a_shift_shares_changes_and_stops_at_the_last_state():
    mdp = irl.estimate_mdp(walk(*WEAR), 0.9, pool={"run": "shift", "fix": "anywhere"})
    assert row(mdp, 1, "run") == {1: 0.25, 2: 0.75}
    assert row(mdp, 2, "run") == {2: 1}


def test_only_pairs_that_were_never_taken_can_be_disallowed():
    mdp = irl.estimate_mdp(walk(*WEAR), 0.9, unseen="disallow")
    assert mdp.allowed.tolist() == [[True, False], [True, True], [False, True]]
    with pytest.raises(irl.InputError, match="'run' in state 3"):
        irl.estimate_mdp(walk(*WEAR, (3, "run")), 0.9, unseen="disallow")


def test_gaps_and_the_ends_of_episodes_make_no_transition():
    log = log_of(
        *[(0, 0, "a", "go"), (0, 1, "a", "go"), (0, 3, "b", "go"), (0, 4, "b", "go")],
        *[(1, 0, "a", "go"), (1, 1, "a", "go")],
    )
    mdp = irl.estimate_mdp(log, 0.9)
    assert (row(mdp, "a", "go"), row(mdp, "b", "go")) == ({"a": 1}, {"b": 1})
    assert not mdp.terminal.any()


def test_terminations_lead_to_terminal_states():
    log = log_of(
        *[(0, 0, "a", "go", False), (0, 1, "won", None, True)],
        *[(1, 0, "a", "go", False), (1, 1, "a", "go", True)],
        *[(2, 0, "a", "go", False), (2, 1, "a", None, True)],
        columns=("episode", "step", "state", "action", "terminated"),
    )
    mdp = irl.estimate_mdp(log, 0.9)
    assert row(mdp, "a", "go") == {"a": 0.25, "won": 0.25, "(end)": 0.5}
    assert mdp.terminal.tolist() == [False, True, True]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pool": "Fix"}, "did you mean 'fix'"),
        ({"pool": {"fix": "same"}}, "not by 'same'"),
        ({"unseen": "ignore"}, "unseen must be one of"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(irl.InputError, match=message):
        irl.estimate_mdp(walk(*WEAR), 0.9, **options)


def test_a_shift_needs_numbers():
    with pytest.raises(irl.InputError, match="one is 'new'"):
        irl.estimate_mdp(walk(("new", "run"), ("new", "run")), 0.9, pool={"run": "shift"})
