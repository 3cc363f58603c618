"""A result as one self-contained page: no script, and nothing fetched."""

import base64
import html
from typing import Any

from wilks import __version__
from wilks.errors import InputError
from wilks.plot.sheets import Picture, pictures_of, rendered
from wilks.text.document import Result, as_html, printable
from wilks.text.files import writable, write_whole

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 56rem; margin: 2rem auto;
  padding: 0 1rem; overflow-wrap: anywhere; }
h1 { font-size: 1.4rem; line-height: 1.3; }
table { display: block; overflow-x: auto; border-collapse: collapse; margin: 1.2rem 0;
  font-variant-numeric: tabular-nums; }
th, td { padding: 0.25rem 0.8rem; border-bottom: 1px solid #ddd; white-space: nowrap; }
th { border-bottom: 2px solid #222; }
th:first-child, td:first-child { padding-left: 0; white-space: normal; min-width: 8rem; }
figure { margin: 2rem 0; break-inside: avoid; }
img { width: 100%; max-width: 44rem; }
figcaption, footer { color: #555; font-size: 0.9rem; max-width: 44rem; }
footer { margin-top: 3rem; }
"""

_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>{style}</style>
</head>
<body>
<main>
<h1>{title}</h1>
{body}
{figures}
</main>
<footer>Made by wilks {version}.</footer>
</body>
</html>
"""


def _figure(picture: Picture) -> str:
    source, caption = base64.b64encode(rendered([picture], "svg")).decode(), html.escape(picture.caption)
    image = f'<img src="data:image/svg+xml;base64,{source}" alt="Plot: {picture.draw.func.__name__}">'
    return f"<figure>{image}<figcaption>{caption}</figcaption></figure>"


def page(result: Result) -> bytes:
    """The result's first paragraph is the title."""
    parts = list(result._document())
    title = parts.pop(0) if isinstance(parts[0], str) else "Result"
    return _PAGE.format(
        title=html.escape(printable(str(title))),
        style=_STYLE,
        body=as_html(parts),
        figures="\n".join(map(_figure, pictures_of(result))),
        version=__version__,
    ).encode(errors="backslashreplace")


def write_report(result: Result, path: Any) -> None:
    """Write a result, with its pictures, as one HTML page that needs no other file and no network."""
    if not isinstance(result, Result):
        raise InputError(f"A report needs a result such as a fit, a test or a count, not {type(result).__name__}.")
    write_whole(writable(path), page(result))
