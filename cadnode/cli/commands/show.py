"""`cadnode show`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cadnode.cli.options import JsonOption, fail

if TYPE_CHECKING:
    from pydicom import Dataset


def show(
    report: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="A CAD SR file.")],
    images: Annotated[
        list[Path], typer.Argument(exists=True, help="Its images or their twins: files or folders.")
    ],
    out: Annotated[
        Path | None,
        typer.Option(help="A .png file, or a folder. Default: REPORT-marks.png in this folder."),
    ] = None,
    height: Annotated[
        int, typer.Option(min=200, max=6000, help="The height of one view, in pixels.")
    ] = 1200,
    hidden: Annotated[
        bool, typer.Option("--hidden", help="Also draw findings that are not for presentation.")
    ] = False,
    json_output: JsonOption = False,
) -> None:
    """Draw any maker's Mammography CAD SR on its images, and list its findings."""
    import json
    from dataclasses import asdict

    from cadnode.dicom.document import RESEARCH_USE
    from cadnode.dicom.marks import read_marks
    from cadnode.dicom.reading import read_dataset
    from cadnode.pictures import drawing, hanging, showing
    from cadnode.text import printable

    try:
        content = read_marks(read_dataset(report))
    except (ValueError, OSError) as error:
        fail(printable(f"{report}: {error}"))
    found = showing.canvases(content, _headers(images))
    if not json_output:
        for line in showing.listing(content, found):
            typer.echo(printable(line))
    if not found:
        fail("none of the images is one that the report refers to, or a twin of one")
    if out is None or out.suffix.lower() != ".png":
        out = (out or Path()) / f"{report.name.removesuffix('.dcm')}-marks.png"
    try:
        views = [
            showing.view(content, image_uid, canvas, height=height, hidden=hidden)
            for image_uid, canvas in found.items()
        ]
        title = printable(f"{content.maker[:32]} CAD. {RESEARCH_USE}".strip())
        out.parent.mkdir(parents=True, exist_ok=True)
        drawing.save_png(out, hanging.hang(views, height=height, title=title))
    except (ValueError, OSError) as error:
        fail(printable(error))
    if json_output:
        marks = [asdict(mark) | {"intent": mark.intent.name.lower()} for mark in content.marks]
        typer.echo(json.dumps(asdict(content) | {"marks": marks, "picture": str(out)}))
    else:
        typer.echo(printable(f"Picture: {out}"))


def _headers(paths: list[Path]) -> Iterator[tuple[Path, "Dataset"]]:
    from cadnode.dicom.reading import read_dataset
    from cadnode.text import printable
    from cadnode.walk import walk

    for entry in walk(paths):
        try:
            yield entry.path, read_dataset(entry.path, pixels=False)
        except (ValueError, OSError) as error:
            if entry.expected:
                typer.echo(printable(f"cadnode: {entry.path}: {error}"), err=True)
