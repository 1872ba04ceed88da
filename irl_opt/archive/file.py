"""The file: a zip of one JSON tree and of its arrays, which is what NumPy calls an .npz."""

import io
import json
import zipfile
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import numpy as np

from irl_opt.algorithms.fit.result import Fit
from irl_opt.algorithms.recover.result import Recovery
from irl_opt.archive import declarations, fits, models, recoveries, values
from irl_opt.archive.tree import Reader, Writer
from irl_opt.errors import InputError, TooLargeError
from irl_opt.lp.registry import SolverLike
from irl_opt.runtime.call import outside_call
from irl_opt.runtime.files import PathLike, replacing
from irl_opt.tables import originals

SUFFIX = ".npz"
VERSION = 1
FORMAT = "irl-opt result"
TREE = "result.json"
KINDS = (*values.KINDS, *models.KINDS, *declarations.KINDS, *recoveries.KINDS, *fits.KINDS)


def save(result: object, path: PathLike) -> None:
    """Write a result of `recover` or `fit`. What cannot be saved whole is refused first."""
    if type(result) not in (Recovery, Fit):
        raise InputError(
            f"cannot write {path}: only a result of recover or fit can be saved as .npz; save this "
            "one as .json or as a table"
        )
    writer = Writer(KINDS)
    try:
        tree = writer.tree(result)
    except InputError as error:
        raise InputError(
            f"cannot save this result whole as {path}: {error}. Its labels must be numbers, texts, "
            "dates or tuples of those, and its constraints made of irl-opt's terms on the weights. "
            "Its weights and reward can still be saved as .json or as a table"
        ) from None
    header = {"format": FORMAT, "version": VERSION, "written_by": version("irl-opt")}
    originals.protect(path)
    with (
        replacing(path) as scratch,
        zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        archive.writestr(TREE, json.dumps(header | {"result": tree}, allow_nan=False))
        for name, array in writer.arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
    originals.note(path, None)


@outside_call()
def load(path: PathLike, *, solver: SolverLike | None = None) -> Recovery | Fit:
    """Read a result of `recover` or `fit` that was saved as an .npz file.

    Nothing is fitted again, and nothing in the file is run as code.

    Parameters
    ----------
    path : str or path
        As `save` or a command's `--save` wrote it, in this version or an earlier one.
    solver : str or Backend, optional
        For the result's later linear programs. By default the one that it was first given.

    Returns
    -------
    Recovery or Fit
        With its model, features, evidence and side constraints, ready for `predict` and `improve`.

    Raises
    ------
    InputError
        If the file is missing, damaged or no such archive, or is of a newer version.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            tree = _tree(archive, path)
            arrays = {
                name.removesuffix(".npy"): _array(archive, name)
                for name in archive.namelist()
                if name.endswith(".npy")
            }
        result = Reader(KINDS, arrays).value(tree)
        if not isinstance(result, Recovery | Fit):
            raise TypeError("it holds no result")
    except (_Refusal, TooLargeError, MemoryError):
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except Exception as error:
        raise InputError(
            f"cannot load {path}: it is damaged, or is no result that was saved as .npz "
            f"({type(error).__name__}: {error})"
        ) from error
    return result if solver is None else replace(result, _solver=solver)


class _Refusal(InputError):
    """The file is sound, but is not one that this version reads."""


def _tree(archive: zipfile.ZipFile, path: PathLike) -> Any:
    header = json.loads(archive.read(TREE))
    if header["format"] != FORMAT:
        raise ValueError(f"its format is {header['format']!r}")
    if header["version"] > VERSION:
        raise _Refusal(
            f"cannot load {path}: it has version {header['version']}, and this irl-opt reads up to "
            f"version {VERSION}; upgrade to irl-opt {header.get('written_by', '')}, which wrote it"
        )
    return header["result"]


def _array(archive: zipfile.ZipFile, name: str) -> Any:
    # Reading the member to its end first makes the zip check its checksum.
    return np.lib.format.read_array(io.BytesIO(archive.read(name)), allow_pickle=False)
