"""The file itself: its version, its damage, and what is refused."""

import enum
import io
import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import irl_opt as irl
from irl_opt.archive.file import KINDS
from irl_opt_backends.highs import HighsBackend
from tests.archive.cases import CASES, FEATURES, MDP, SHOP

FROZEN = Path(__file__).with_name("version_1")
"""Saved from some of the cases. Never write these again: every later release must read them."""


@pytest.fixture
def saved(tmp_path):
    CASES["centre"]().save(tmp_path / "saved.npz")
    return tmp_path / "saved.npz"


def rewritten(path, name, change):
    with zipfile.ZipFile(path) as archive:
        members = {x: archive.read(x) for x in archive.namelist()}
    members[name] = change(members[name])
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in members.items():
            archive.writestr(member, content)
    return path


def as_npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


@pytest.mark.parametrize("path", sorted(FROZEN.glob("*.npz")), ids=lambda path: path.stem)
def test_archives_of_version_1_are_read(path):
    expected = json.loads((FROZEN / "expected.json").read_text())[path.stem]
    result = irl.load(path)
    assert result.weights.tolist() == expected["weights"]
    assert np.allclose(result.policy, expected["policy"], atol=1e-8)
    assert result.problem.compile().n_columns >= len(result.weights)


def test_the_frozen_archives_and_the_manual_have_every_kind_and_field():
    trees = "".join(zipfile.Path(x, "result.json").read_text() for x in FROZEN.glob("*.npz"))
    manual = Path(__file__).parents[2].joinpath("docs", "archives.md").read_text(encoding="utf-8")
    assert {x.name for x in KINDS} <= set(re.findall(r'"type": "([^"]+)"', trees))
    assert set(re.findall(r'"([a-z_0-9]+)":', trees)) | {x.name for x in KINDS} <= set(
        re.findall(r"`([^`\n]+)`", manual)
    )


def test_another_process_predicts_the_same(tmp_path):
    result = CASES["plain_fit"]()
    result.save(path := tmp_path / "fit.npz")
    script = (
        "import sys, irl_opt as irl;"
        "print(irl.predict(irl.load(sys.argv[1]), draws=5).to_frame()['high'].tolist())"
    )
    out = subprocess.run([sys.executable, "-c", script, path], capture_output=True, check=True)
    assert json.loads(out.stdout) == pytest.approx(irl.predict(result, draws=5).to_frame()["high"])


def test_numpy_reads_it_without_pickles(saved):
    with np.load(saved, allow_pickle=False) as archive:
        assert json.loads(archive["result.json"])["version"] == 1
        assert np.array_equal(archive["model/transitions/data"], MDP.matrix.data)
        assert np.array_equal(archive["point/weights"], CASES["centre"]().weights)


def test_a_newer_version_asks_for_an_upgrade(saved):
    rewritten(saved, "result.json", lambda x: x.replace(b'"version": 1', b'"version": 2'))
    with pytest.raises(irl.InputError, match=r"has version 2, .* upgrade"):
        irl.load(saved)


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(path.read_bytes()[:-200]),
        lambda path: path.write_bytes(
            path.read_bytes().replace(path.read_bytes()[90:99], b"9" * 9)
        ),
        lambda path: path.write_text("state,reward\n"),
        lambda path: np.savez(path, weights=[1.0]),
        lambda path: rewritten(path, "result.json", lambda x: x.replace(b'"box"', b'"eval"')),
        lambda path: rewritten(path, "point/weights.npy", lambda _: as_npy(np.array([print]))),
        lambda path: rewritten(
            path, "model/transitions/indices.npy", lambda _: as_npy(MDP.matrix.indices + 99)
        ),
    ],
)
def test_a_damaged_file_is_named(saved, damage):
    damage(saved)
    with pytest.raises(irl.InputError, match=r"saved.npz: it is damaged, or is no result"):
        irl.load(saved)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(irl.InputError, match=r"cannot read .*none.npz"):
        irl.load(tmp_path / "none.npz")


def test_what_cannot_be_saved_whole_leaves_the_old_file(saved):
    before, action = saved.read_bytes(), enum.Enum("Action", "RUN REPAIR REPLACE")
    odd = irl.MDP(MDP.transitions, 0.9, actions=action)
    planned = irl.Occupancy(MDP).of(SHOP.reward) >= -1000
    refused = {
        "Action.RUN.* no place for a Action": irl.recover(odd, SHOP.policy, features=FEATURES),
        "no place for a Total": irl.recover(
            MDP, SHOP.policy, features=FEATURES, choose="sparse", subject_to=planned
        ),
        "only a result of recover or fit": CASES["centre"]().problem.solve(),
    }
    for message, result in refused.items():
        with pytest.raises(irl.InputError, match=message):
            result.save(saved)
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]


def test_the_solver_is_kept_by_name_and_can_be_changed(saved):
    assert irl.load(saved).uncertainty.solver == "highs"
    found = irl.recover(MDP, SHOP.policy, features=FEATURES, solver=HighsBackend())
    found.save(saved)
    assert irl.load(saved).uncertainty.solver == found.solver
    assert irl.load(saved, solver="piqp").uncertainty.solver == "piqp"
