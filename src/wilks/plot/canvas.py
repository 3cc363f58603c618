"""What all pictures share: axes, colours and labels."""

import textwrap
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.text import Text
from matplotlib.transforms import ScaledTranslation

from wilks.api.fit import Fit
from wilks.errors import InputError
from wilks.text import fit as wording
from wilks.text.document import printable, text_width

SIZE = (6.4, 4.2)  # Inches.
# Okabe and Ito's colours, which people with any common colour blindness can tell apart.
BLUE, ORANGE, GREEN, PINK, GREY, INK = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#8c8c8c", "#222222"
TEST_COLOURS = {"lr": BLUE, "rao": GREEN, "wald": ORANGE, "auto": PINK}
TEST_NAMES = wording.TEST_NAMES | {"auto": "Reported"}


def axes(ax: Axes | None, height: float = SIZE[1]) -> Axes:
    """The given axes, or those of a new pyplot figure."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=(SIZE[0], height), layout="constrained").add_subplot()
    elif not isinstance(ax, Axes):
        raise InputError(f"ax must be one Matplotlib Axes, not {type(ax).__name__}.")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def short_ticks(ax: Axes) -> None:
    """Keep the figures along the bottom apart, however many zeros a coefficient has."""
    ax.ticklabel_format(axis="x", scilimits=(-2, 4))
    ax.locator_params("x", nbins=6)


def height_for(n_rows: int, each: float) -> float:
    return max(1.4 + each * n_rows, 2.6)


def label(text: Any, width: int = 56, lines: int = 2) -> str:
    """Users' text, which Matplotlib will not read as mathematics. If too long, it loses its middle."""
    text = printable(str(text))
    width = width * len(text) // max(text_width(text), 1) or width  # East Asian letters are twice as wide.
    room = width * lines
    if len(text) > room:
        text = f"{text[: room // 2]}…{text[-(room // 2 - 1) :]}"
    wrapped = textwrap.wrap(text, width)
    if len(wrapped) > lines:
        wrapped = [text[start : start + width] for start in range(0, len(text), width)]
    return "\n".join(wrapped).replace("$", r"\$")


def titled(ax: Axes, title: str, x: str, y: str = "") -> Axes:
    """All three may hold users' text. Call it after other such text is drawn, since it finds fonts for all."""
    ax.set_title(label(title, 46), fontsize="medium", loc="left")
    ax.set_xlabel(label(x))
    ax.set_ylabel(label(y, 36))
    for text in ax.findobj(Text):
        if not text.get_text().isascii():
            own = font_manager.get_font(font_manager.findfont(text.get_fontproperties()))
            lacking = {letter for letter in text.get_text() if letter != "\n" and not own.get_char_index(ord(letter))}
            text.set_fontfamily([*text.get_fontfamily(), *sorted(set(filter(None, map(_family_with, lacking))))])
    return ax


@cache
def _family_with(letter: str) -> str | None:
    """An installed font that has the letter. Matplotlib's own lacks Chinese, Japanese, Korean and other scripts."""
    plain = (font for font in font_manager.fontManager.ttflist if (font.style, font.weight) == ("normal", 400))
    for font in sorted(plain, key=lambda font: ("Sans" not in font.name, "Mono" in font.name, font.name)):
        with suppress(OSError):  # Matplotlib's list keeps fonts that have been removed.
            if "Last" not in font.name and font_manager.get_font(font.fname).get_char_index(ord(letter)):
                return font.name  # A "Last Resort" font has a box for every letter.
    return None


def legend_below(ax: Axes, columns: int) -> None:
    """Under the axis label, where it hides nothing."""
    drop = 0.42 + 0.17 * ax.get_xlabel().count("\n")
    place = ax.transAxes + ScaledTranslation(0, -drop, ax.figure.dpi_scale_trans)
    ax.legend(
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=place,
        ncols=columns,
        frameon=False,
        fontsize="small",
    )


def require(result: Any, kinds: Any, picture: str, wanted: str) -> None:
    if not isinstance(result, kinds):
        raise InputError(f"plot.{picture} draws {wanted}, not {type(result).__name__}.")


def shown_coefficients(fit: Fit, fewest: int = 1) -> list[str]:
    """Those with an estimate, and without the intercept if enough others are left."""
    names = [name for name, value in fit.coef.items() if not np.isnan(value)] or list(fit.coef.index)
    slopes = [name for name in names if name.rpartition("~")[2] != "Intercept"]
    return slopes if len(slopes) >= fewest else names
