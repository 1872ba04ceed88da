"""Where a command's result goes. Paths are checked before any work, and no result is lost."""

import os
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from irl_opt.archive.file import SUFFIX as ARCHIVE
from irl_opt.cli import options
from irl_opt.errors import InputError, IrlError, WriteError
from irl_opt.reports.outputs import PLOTS, SUFFIXES, Outputs
from irl_opt.reports.terminal import show
from irl_opt.runtime.files import check_writable, suffix_of
from irl_opt.tables import originals


@dataclass(frozen=True)
class Destination:
    """A command's output options. See `options.grouped`."""

    out: options.Out = None
    plot: options.Plot = None
    report: options.ReportPath = None
    json: options.Json = False

    def check(self, inputs: Iterable[Path | None]) -> None:
        """Before any work, refuse a path that cannot be written or is one of the `inputs`."""
        for path in self.paths:
            suffix_of(path, self._suffixes(path))
        check_paths(inputs, self.paths)

    def _suffixes(self, path: Path) -> tuple[str, ...]:
        return PLOTS if path is self.plot else SUFFIXES

    @property
    def paths(self) -> list[Path]:
        """The files to write."""
        return [path for path in (self.out, self.plot, self.report) if path is not None]

    def deliver(self, outputs: Outputs) -> None:
        """Write the files, then print the summary or the JSON. One failure stops none of the rest.

        A `WriteError` then lists the failures, and says where the result is instead.
        """
        failures, written = [], []
        for path in self.paths:
            try:
                outputs.save(path)
                written.append(path)
            except IrlError as error:
                failures.append(str(error))
            except Exception as error:  # Even a fault in a plot must not cost the result.
                failures.append(f"cannot write {path}: {type(error).__name__}: {error}")
        try:
            if self.json:
                sys.stdout.write(outputs.json())
            else:
                show(outputs.report())
            sys.stdout.flush()
        except BrokenPipeError:
            if not failures:
                raise  # The reader wanted no more, as `head` does.
        except OSError as error:
            failures.append(f"cannot write the standard output: {error.strerror or error}")
        for path in written if failures or not self.json else ():
            print(f"wrote {path}", file=sys.stderr)
        if failures:
            raise WriteError("\n".join([*failures, _save_elsewhere(outputs)]))


@dataclass(frozen=True)
class Saving(Destination):
    """The output options of a command whose result can be saved whole."""

    save: options.Save = None

    @property
    def paths(self) -> list[Path]:
        return [*filter(None, [self.save]), *super().paths]

    def _suffixes(self, path: Path) -> tuple[str, ...]:
        if path is self.save:
            return (ARCHIVE,)
        return (*SUFFIXES, ARCHIVE) if path is self.out else super()._suffixes(path)


def _save_elsewhere(outputs: Outputs) -> str:
    """Put the whole result somewhere else, and say where."""
    text, spare = outputs.json(), None
    try:
        handle, spare = tempfile.mkstemp(prefix=f"irl-opt-{outputs.kind}-", suffix=".json")
        with os.fdopen(handle, "w", encoding="utf-8") as file:
            file.write(text)
    except OSError:
        if spare:
            Path(spare).unlink()
        sys.stderr.write(text)
        return "The whole result is printed above, as JSON."
    return f"The whole result is in {spare}"


def check_paths(inputs: Iterable[Path | None], outputs: Iterable[Path]) -> None:
    """Refuse an output that cannot be written, or that would replace an input or another output."""
    for path in filter(None, inputs):
        originals.reserve(path)
    taken = set()
    for path in outputs:
        originals.protect(path)
        check_writable(path)
        if path.resolve() in taken:
            raise InputError(f"cannot write {path}: it is also another output")
        taken.add(path.resolve())
