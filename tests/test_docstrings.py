"""help() is enough: all that the API page shows documents its parameters and its result."""

import inspect
import re
from enum import Enum
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import pytest

import irl_opt as irl
from irl_opt import lp, tables

PAGE = (Path(__file__).parents[1] / "docs/api.md").read_text(encoding="utf-8")
ENTRY = re.compile(r"^::: (\S+)(?:\n +options: \{members: \[(.*?)\])?", re.MULTILINE)


def has_docstring_of_ours(item):
    """Type aliases, constants, properties and modules have none that could list parameters."""
    defined = inspect.isclass(item) or (inspect.isroutine(item) and callable(item))
    return defined and (getattr(item, "__module__", None) or "").startswith("irl_opt")


def shown():
    """The page's functions and classes, and the methods of each class unless it lists some."""
    for entry in ENTRY.finditer(PAGE):
        path, members = entry.groups()
        item = resolve_name(path)
        yield item
        if inspect.isclass(item):
            names = dir(item) if members is None else re.findall(r"\w+", members)
            hidden = re.compile("_|outputs$")  # The filters in mkdocs.yml.
            yield from (getattr(item, name, None) for name in names if not hidden.match(name))


SHOWN = list(dict.fromkeys(filter(has_docstring_of_ours, shown())))


def faults(item):
    is_class = inspect.isclass(item)
    # A class may leave the fields that it inherits to the docstring of its base.
    texts = [base.__doc__ or "" for base in item.__mro__] if is_class else [inspect.getdoc(item)]
    if not texts[0]:
        return ["no docstring"]
    if is_class and (issubclass(item, Enum) or not takes_arguments(item)):
        return []
    text = "\n".join(map(inspect.cleandoc, texts))
    described = re.findall(r"^(\*{0,2}\w+(?:, \w+)*)(?: : .+)?\n    \S", text, re.MULTILINE)
    described = set(re.findall(r"\w+", " ".join(described)))
    signature, found = inspect.signature(item), []
    for name, parameter in signature.parameters.items():
        if name == "self" or name.startswith("_"):
            continue
        if name not in described:
            found.append(f"{name} is not described")
        if parameter.annotation in (Any, "Any", "Any | None"):
            found.append(f"{name} is a bare Any")
    returns = not is_class and signature.return_annotation not in (None, "None")
    if returns and not re.search(r"^(Returns|Yields)\n---", text, re.MULTILINE):
        found.append("no Returns section")
    return found


def takes_arguments(cls):
    return inspect.isfunction(cls.__init__) and not getattr(cls, "_is_protocol", False)


@pytest.mark.parametrize("module", [irl, lp, tables, irl.examples], ids=lambda x: x.__name__)
def test_the_api_page_shows_everything(module):
    public = filter(has_docstring_of_ours, (getattr(module, name) for name in module.__all__))
    assert [item.__name__ for item in public if item not in SHOWN] == []


def test_every_parameter_is_described_and_has_a_named_type():
    assert irl.Problem.solve in SHOWN
    assert {item.__qualname__: found for item in SHOWN if (found := faults(item))} == {}


def test_a_docstring_that_falls_short_is_found():
    def halve(x: Any, digits: int) -> float:
        """Halve x.

        Parameters
        ----------
        x : float
            It is rounded to so many digits.
        """

    assert faults(halve) == ["x is a bare Any", "digits is not described", "no Returns section"]
