"""Models that are given as folders of tables."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from irl_opt.cli.inputs import Sources
from irl_opt.errors import InputError
from irl_opt.tables.writer import TABLES


def in_folders(folders: Iterable[Path], shared: Sources) -> dict[str, Sources]:
    """The tables of each folder, by its name, with the discount and columns of `shared`."""
    found = {}
    for folder in folders:
        for option in ("transitions", "policy", "features", "example"):
            if getattr(shared, option) is not None:
                raise InputError(f"a model's folder brings its own tables, so leave out --{option}")
        if not folder.is_dir():
            raise InputError(f"there is no folder {folder}")
        tables = {name: _table(folder, name) for name in ("transitions", "policy", "features")}
        found[str(folder)] = replace(
            shared,
            transitions=tables["transitions"],
            policy=tables["policy"],
            features=tables["features"],
        )
    return found


def _table(folder: Path, name: str) -> Path | None:
    named = [path for path in folder.iterdir() if path.name.lower().startswith(f"{name}.")]
    found = [path for path in named if path.suffix.lower() in TABLES] or named
    if len(found) > 1 or (not found and name != "features"):
        raise InputError(f"{folder} must hold one {name}.csv or {name}.xlsx, not {len(found)}")
    return found[0] if found else None
