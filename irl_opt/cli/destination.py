"""Where a command's result goes. Paths are checked before any work is done."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from irl_opt.errors import InputError
from irl_opt.files import suffix_of
from irl_opt.reports.outputs import PLOTS, SUFFIXES, Outputs
from irl_opt.reports.terminal import show


@dataclass(frozen=True)
class Destination:
    inputs: Iterable[Path | None]
    out: Path | None = None
    plot: Path | None = None
    report: Path | None = None
    json: bool = False

    def __post_init__(self) -> None:
        for path in self._paths():
            suffix_of(path, PLOTS if path is self.plot else SUFFIXES)
        check_paths(self.inputs, self._paths())

    def _paths(self) -> list[Path]:
        return [path for path in (self.out, self.plot, self.report) if path is not None]

    def deliver(self, outputs: Outputs) -> None:
        """Write the files, then print the summary or the JSON."""
        for path in self._paths():
            outputs.save(path)
        if self.json:
            sys.stdout.write(outputs.json())
        else:
            show(outputs.report())
            sys.stdout.flush()
            for path in self._paths():
                print(f"wrote {path}", file=sys.stderr)


def check_paths(inputs: Iterable[Path | None], outputs: Iterable[Path]) -> None:
    """Refuse an output that cannot be written, or that would replace an input or another output."""
    taken = [(path, "an input") for path in inputs if path is not None]
    for path in outputs:
        if path.is_dir() or not path.resolve().parent.is_dir():
            reason = "it is a folder" if path.is_dir() else f"there is no folder {path.parent}"
            raise InputError(f"cannot write {path}: {reason}")
        for other, role in taken:
            both_exist = path.exists() and other.exists()
            if path.samefile(other) if both_exist else path.resolve() == other.resolve():
                raise InputError(f"cannot write {path}: it is also {role}")
        taken.append((path, "another output"))
