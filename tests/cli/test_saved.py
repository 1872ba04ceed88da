import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import irl_opt as irl
from irl_opt.tables import transitions_frame
from tests.archive.cases import CASES, LINKS, MDP, log_of

FEATURES = MDP.pair_frame(np.arange(24)).assign(
    wear=lambda x: x.state / 4,
    repair=lambda x: x.action == "repair",
    replace=lambda x: x.action == "replace",
)


def figures(cli, *arguments):
    code, out, errors = cli(*arguments, "--json")
    assert code == 0, errors
    return pd.json_normalize(json.loads(out)["change"])


def test_a_saved_fit_predicts_as_its_tables_do(cli):
    log_of(MDP, episodes=20).to_frame().to_csv("log.csv", index=False)
    FEATURES.to_csv("features.csv", index=False)
    tables = ["--log=log.csv", "--features=features.csv", "--discount=0.9", "--unseen=stay"]
    assert cli("fit", *tables, "--save", "fit.npz", "--out", "reward.csv")[0] == 0
    assert irl.load("fit.npz").decisions.log.source == "log.csv, line"
    change = ["--scale", "replace=2", "--start", "1", "--draws", "40"]
    saved = figures(cli, "predict", "--from", "fit.npz", *change)
    pd.testing.assert_frame_equal(saved, figures(cli, "predict", *tables, *change), rtol=1e-5)
    assert cli("improve", "--from", "fit.npz", "--draws", 20)[0] == 0
    code, out, _ = cli("verify", "--from", "fit.npz")
    assert code == 1 and "not optimal" in out


@pytest.mark.parametrize("network", [False, True])
def test_a_table_of_the_same_model_changes_nothing_though_it_spells_numbers_as_text(cli, network):
    if network:
        table = LINKS.replace(dict(zip("ABCD", range(4), strict=True))).infer_objects()
        mdp = irl.read_network(table, destinations=[3])
        features, options = irl.read_features(table, mdp, columns=["time"]), ["--destinations=3"]
    else:
        mdp = irl.MDP(MDP.transitions, 0.9)
        table, options = transitions_frame(mdp), []
        features = {"time": lambda state, action: state / 4 + action}
    irl.fit(mdp, log_of(mdp, features, {"time": -1}), features=features).save("fit.npz")
    table.to_csv("new.csv", index=False)
    change = figures(cli, "predict", "--from=fit.npz", "--new-transitions=new.csv", *options)
    assert len(change) == len(irl.predict(irl.load("fit.npz"), draws=1).change)
    np.testing.assert_allclose(change[["value", "low", "high"]], 0, atol=1e-7)


def test_two_way_links_are_not_forgotten(cli):
    LINKS.drop(columns="directed").to_csv("new.csv", index=False)
    CASES["network"]().save("fit.npz")
    change = "predict --from fit.npz --new-transitions new.csv --destinations A,C,D --zones A"
    code, _, errors = cli(*change.split())
    assert code == 2 and "give --directed again" in errors
    assert cli(*change.split(), "--directed=yes", "--draws=2")[0] == 0


def test_verify_takes_the_saved_exceptions_and_any_other_reward(cli):
    assert cli("recover", "--example", "gridworld", "--out", "grid.npz")[0] == 0
    assert cli("verify", "--from", "grid.npz", "--strict")[0] == 0
    irl.load("grid.npz").to_frame().eval("reward = -reward").to_csv("other.csv", index=False)
    assert cli("verify", "--from", "grid.npz", "--reward", "other.csv")[0] == 1
    CASES["exceptions"]().save("slip.npz")
    code, out, _ = cli("verify", "--from", "slip.npz")
    assert code == 0 and "set aside" in out
    assert cli("verify", "--from", "slip.npz", "--exceptions", 0)[0] == 1


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("predict --from a.npz --discount 0.5", "leave out --discount"),
        ("improve --from a.npz --l1 2", "leave out --l1"),
        ("verify --from a.npz --discount 0", "leave out --discount"),
        ("predict --from a.npz --column wear", "columns of --new-features"),
        ("verify --example gridworld", "--reward to check"),
        ("predict --from a.npz --from b.npz", "takes one file"),
        ("predict --from a.npz --out b.npz", "must end in one of"),
        ("recover --example gridworld --save a.json", "must end in one of .npz"),
        ("predict --from a.npz --new-transitions new.csv", "give --horizon again"),
        ("predict --from ends.npz --new-transitions new.csv", "ends in state '7'"),
    ],
)
def test_what_does_not_go_with_a_saved_result(cli, command, message):
    transitions_frame(MDP).to_csv("new.csv", index=False)
    if "ends" in command:
        ending = irl.read_mdp("new.csv", 0.9, terminal=[7])
        irl.recover(ending, irl.plan(ending, np.arange(8)).policy).save("ends.npz")
    else:
        season = irl.unroll(MDP, 2, discount=0.9)
        irl.recover(season, irl.plan(season, np.arange(8)).policy).save("a.npz")
    code, _, errors = cli(*command.split())
    assert code == 2 and message in errors
    assert not Path("b.npz").exists()
