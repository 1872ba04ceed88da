import pytest

from irl_opt.tables import read_mdp


@pytest.fixture
def save(tmp_path):
    """Write text exactly as given, and return the path."""

    def save(text, name="table.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save


@pytest.fixture
def mdp(save):
    """`b` cannot stay, and `end` is terminal."""
    rows = "a,go,b,0.25\na,go,a,0.75\na,stay,a,1\nb,go,end,1\n"
    return read_mdp(save(f"state,action,next_state,probability\n{rows}", "mdp.csv"), 0.9)
