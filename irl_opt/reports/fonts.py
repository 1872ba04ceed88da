"""Labels in scripts that Matplotlib's own font lacks."""

import warnings

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

from irl_opt.model.labels import listing


def add_fonts(figure: Figure) -> None:
    """Let the figure's text fall back on installed fonts, and warn once of what none has."""
    texts = figure.findobj(Text)
    missing = {c for text in texts for c in text.get_text() if not c.isascii()}
    missing = _lacking(font_manager.FontProperties(), missing)
    families = []
    for name in _regular_families():
        if not missing:
            break
        left = _lacking(font_manager.FontProperties(family=[name]), missing)
        if left != missing:
            families.append(name)
            missing = left
    for text in texts if families else ():
        text.set_fontfamily([*text.get_fontfamily(), *families])
    if missing:
        warnings.warn(
            f"no installed font has {listing(sorted(missing))}, so the plot shows boxes; "
            "install one, or save as .svg or .html, which use the viewer's fonts",
            stacklevel=1,
        )


def _regular_families() -> list[str]:
    fonts = font_manager.fontManager.ttflist
    names = {font.name for font in fonts if (font.style, font.weight) == ("normal", 400)}
    # Last Resort has every character, as a box.
    return sorted(name for name in names if not name.replace(" ", "").startswith("LastResort"))


def _lacking(properties: font_manager.FontProperties, characters: set[str]) -> set[str]:
    font = font_manager.get_font(font_manager.findfont(properties))
    return {c for c in characters if not font.get_char_index(ord(c))}
