"""Every reader and command can be told its column names."""

import pytest

from irl_opt import InputError, read_features, read_mdp, read_policy
from irl_opt.cli import main

MODEL = "from,act,to,p\nnew,run,worn,1\nworn,run,worn,0.5\nworn,run,end,0.5\nworn,fix,new,1\n"
NAMES = ["--state", "from", "--action", "act", "--next-state", "to", "--probability", "p"]


def test_readers(save):
    with pytest.raises(InputError, match=r"no column 'state'.*name it with state= \(--state\)"):
        read_mdp(save(MODEL), 0.9)
    mdp = read_mdp(save(MODEL), 0.9, state="from", action="act", next_state="to", probability="p")
    assert mdp.matrix.toarray()[2].tolist() == [0, 0.5, 0.5]
    path = save("s,a,x\nnew,run,1\nworn,run,0.25\nworn,fix,0.75\n")
    policy = read_policy(path, mdp, state="s", action="a", probability="x")
    assert policy.loc["worn"].tolist() == [0.25, 0.75]
    assert read_features(path, mdp, state="s", action="a")["x"].tolist() == [1, 0.25, 0.75]


@pytest.fixture
def command(save, capsys, tmp_path, monkeypatch):
    """Run a command on tables that each have names of their own."""
    monkeypatch.chdir(tmp_path)
    files = {
        "--transitions": save(MODEL, "model.csv"),
        "--policy": save("condition,act\nnew,run\nworn,fix\n", "policy.csv"),
        "--features": save("state,condition\nnew,1\nworn,0\nend,0\n", "features.csv"),
    }

    def run(*arguments, without=None):
        given = [str(x) for pair in files.items() if pair[0] != without for x in pair]
        with pytest.raises(SystemExit) as stop:
            main(
                [*map(str, arguments), *given, "--discount", "0.9", *NAMES, "--state", "condition"]
            )
        return stop.value.code, " ".join("".join(capsys.readouterr()).split())

    return run


@pytest.mark.parametrize(
    "arguments",
    [
        ["sweep", "--points", 2],
        ["export", "--out", "model.lp"],
        ["apprentice"],
        ["fit", "--l1", 0.1, "--resamples", 0],
    ],
    ids=lambda arguments: arguments[0],
)
def test_commands(command, arguments):
    code, text = command(*arguments)
    assert code == 0, text


def test_the_summary_says_which_pairs_are_not_allowed(command):
    code, text = command("recover")
    assert code == 0 and "terminal states end not allowed fix in new" in text.replace(":", "")


def test_a_log_beside_a_model(command, save):
    log = save("condition,choice,late\nnew,run,0\nworn,fix,1\nnew,run,0\n", "log.csv")
    arguments = "--log", log, "--action", "choice", "--truncated", "late"
    code, text = command("apprentice", *arguments, without="--policy")
    assert code == 0, text


def test_a_reward_beside_a_model(command, save):
    reward = save("stage,reward\nnew,1\nworn,0\nend,0\n", "reward.csv")
    code, text = command("verify", "--reward", reward, "--state", "stage", without="--features")
    assert code == 0, text


def test_a_name_that_no_table_has_is_refused(command):
    code, text = command("recover", "--action", "choice")
    assert code == 2 and "--action names the column 'choice'" in text


def test_terminal_states_can_be_named(command):
    code, text = command("export", "--out", "model.lp", "--terminal", "ende")
    assert code == 2 and "did you mean 'end'" in text
