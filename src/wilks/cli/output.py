"""What every command does with its result: print it, and write the files that were asked for."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from wilks.errors import InputError

if TYPE_CHECKING:
    from wilks.text.document import Result

_PICTURE_FORMATS = (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".webp", ".tif", ".tiff")


@dataclass
class Output:
    json: Annotated[bool, Option("--json", help="Print strict JSON alone.")] = False
    csv: Annotated[str | None, Option(metavar="FILE", help="Write the main table as CSV.")] = None
    plot: Annotated[str | None, Option(metavar="FILE", help="Draw the result: .png, .svg or .pdf.")] = None
    report: Annotated[str | None, Option(metavar="FILE.html", help="Write one page, with its pictures inside.")] = None

    def check(self, *sources: str | None) -> None:
        """Call before the work, so that a bad path costs no time. `sources` are the files that the command reads."""
        from wilks.text.files import writable

        if self.plot is not None and Path(self.plot).suffix.lower() not in _PICTURE_FORMATS:
            raise InputError(f"--plot needs a name that ends in .png, .svg or .pdf, not {self.plot!r:.200}.")
        taken = {Path(source).expanduser().resolve() for source in sources if source}
        for path in (path for path in (self.csv, self.plot, self.report) if path is not None):
            if writable(path) in taken:
                raise InputError(f"Cannot write {path}: this command already reads or writes that file.")
            taken.add(writable(path))

    def deliver(self, result: "Result") -> None:
        """Everything is rendered before anything is written."""
        from wilks.text.files import as_csv, write_whole

        text, files = result.to_json() if self.json else str(result), {}
        if self.csv:
            files[self.csv] = as_csv(result.to_frame()).encode(errors="backslashreplace")
        if self.plot:
            from wilks.plot.sheets import pictures_of, rendered

            files[self.plot] = rendered(pictures_of(result), Path(self.plot).suffix.lower()[1:])
        if self.report:
            from wilks.report import page

            files[self.report] = page(result)
        for path, content in files.items():
            write_whole(path, content)
        print(text)
