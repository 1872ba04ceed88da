import re
from collections import Counter
from pathlib import Path

import irl_opt
from irl_opt.numerics import tolerances


def test_each_tolerance_is_defined_once():
    sources = [
        path.read_text(encoding="utf-8") for path in Path(irl_opt.__file__).parent.rglob("*.py")
    ]
    defined = Counter(name for text in sources for name in re.findall(r"(?m)^([A-Z_]+) = ", text))
    names = [name for name in vars(tolerances) if name.isupper()]
    assert [name for name in names if defined[name] != 1] == []
