import json
import re
import shutil
import subprocess
from dataclasses import replace

import highspy
import numpy as np
import pytest
from ortools.linear_solver.python import model_builder

from irl_opt.errors import WriteError
from irl_opt.lp import Block, InputError, Status
from irl_opt.lp.export import names_path
from irl_opt.lp.known_programs import FREE, INF, KNOWN, SENSES, Known, planted, small

PROGRAMS = {
    **{name: known for name, known in KNOWN.items() if not isinstance(known.answer, Status)},
    "offset": Known(replace(SENSES, offset=-7.5), 10.5),
    "long lines": planted(400),
}


def read(path):
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("small_matrix_value", 1e-12)
    assert highs.readModel(str(path)) != highspy.HighsStatus.kError
    return highs


def by_highs(path):
    highs = read(path)
    highs.run()
    assert highs.getModelStatus() == highspy.HighsModelStatus.kOptimal
    return highs.getObjectiveValue()


def by_ortools(path):
    model, solver = model_builder.Model(), model_builder.Solver("glop")
    assert model.import_from_mps_file(str(path))
    assert solver.solve(model) == model_builder.SolveStatus.OPTIMAL
    return solver.objective_value


def by_cbc(path):
    if not shutil.which("cbc"):
        pytest.skip("cbc is not on PATH")
    log = subprocess.run(["cbc", path, "solve"], capture_output=True, text=True).stdout
    return float(re.findall(r"Optimal(?: -)? objective(?: value)? (\S+)", log)[-1])


# OR-Tools has an LP format of its own, and reads no other.
@pytest.mark.parametrize(
    ("suffix", "reader"),
    [
        (".mps", by_highs),
        (".mps", by_ortools),
        (".mps", by_cbc),
        (".lp", by_highs),
        (".lp", by_cbc),
    ],
)
@pytest.mark.parametrize("known", PROGRAMS.values(), ids=PROGRAMS)
def test_readers_reach_the_objective(known, suffix, reader, tmp_path, capfd):
    model, names = known.program.write(tmp_path / f"model{suffix}")
    assert capfd.readouterr() == ("", "")
    declared = -known.answer if known.program.maximize else known.answer
    sign = json.loads(names.read_text())["objective_sign"]
    assert sign * reader(model) == pytest.approx(declared, rel=1e-7, abs=1e-9)


@pytest.mark.parametrize("suffix", [".mps", ".lp"])
def test_every_digit_is_kept(suffix, tmp_path):
    a, b, c, d = 1 / 3, np.pi * 1e-11, 1234567.1234567891, np.e * 1e9
    lp = read(
        small([a, b], [(-c, d), (b, a)], (c, [b, d], INF)).write(tmp_path / f"m{suffix}")[0]
    ).getLp()
    found = [lp.col_cost_, lp.col_lower_, lp.col_upper_, lp.row_lower_, lp.a_matrix_.value_]
    assert [list(values) for values in found] == [[a, b], [-c, b], [d, a], [c], [b, d]]


@pytest.mark.parametrize("suffix", [".mps", ".lp"])
@pytest.mark.parametrize("name", ["crossed bounds", "crossed row", "infeasible empty row"])
def test_an_infeasible_program_stays_so(name, suffix, tmp_path):
    highs = read(KNOWN[name].program.write(tmp_path / f"m{suffix}")[0])
    highs.run()
    assert highs.getModelStatus() == highspy.HighsModelStatus.kInfeasible


def test_labels_go_only_into_the_map(tmp_path):
    labels = ["=1+1", "end\nENDATA", "é <script>"]
    columns = (Block("weight", 3, ((labels, np.arange(3)),)),)
    program = replace(SENSES, columns=columns, offset=1.0, maximize=True)
    model, names = program.write(tmp_path / "Modèle 1.MPS")
    assert sorted(tmp_path.iterdir()) == [model, names_path(model)] == [model, names]
    mapping = json.loads(names.read_text())
    assert (mapping["version"], mapping["declared_sense"], mapping["file_sense"]) == (
        1,
        "maximize",
        "minimize",
    )
    expected = [*(f"weight [{label}]" for label in labels), "the constant of the objective"]
    assert list(mapping["columns"].values()) == expected
    assert "weight" not in model.read_text()
    lp = read(shutil.copy(model, tmp_path / "copy.mps")).getLp()
    assert (lp.col_names_, lp.row_names_) == (list(mapping["columns"]), list(mapping["rows"]))


def test_a_coefficient_is_never_lost_silently(tmp_path):
    with pytest.raises(InputError, match=r"1e-13 of column \[0\]"):
        small([1, 1], [(0, 1e13), FREE], (1, [1e-13, 1], INF)).write(tmp_path / "m.mps")
    assert not list(tmp_path.iterdir())
    residue = small([1, 1], [(0, 1), FREE], (1, [1e-17, 1], INF))
    assert by_highs(residue.write(tmp_path / "m.mps")[0]) == 1


def test_a_failure_leaves_the_old_files(tmp_path, monkeypatch):
    old = tmp_path / "m.mps"
    old.write_text("old")
    for path, words in (("m.txt", "must end in"), ("missing/m.mps", "cannot write")):
        with pytest.raises(InputError, match=words):
            SENSES.write(tmp_path / path)
    names_path(old).mkdir()
    with pytest.raises(InputError, match="is a folder"):
        SENSES.write(old)
    names_path(old).rmdir()
    monkeypatch.setattr(highspy.Highs, "writeModel", lambda _, path: shutil.copy(old, path))
    with pytest.raises(WriteError, match="did not finish"):
        SENSES.write(old)
    assert list(tmp_path.iterdir()) == [old]
    assert old.read_text() == "old"
