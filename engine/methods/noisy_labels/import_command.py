"""`engine data import alphapose`."""

from pathlib import Path
from typing import Annotated

import typer

from engine.method import InputError


def alphapose(
    files: Annotated[
        list[Path], typer.Argument(help="AlphaPose's JSON results, or folders of a file an image.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="A .parquet, .csv or .tsv file.")],
    labels: Annotated[Path | None, typer.Option(help="UP-Fall's label file.")] = None,
    label: Annotated[
        list[str] | None, typer.Option(help="A file's label: one for each file, in their order.")
    ] = None,
    gap: Annotated[
        float, typer.Option(min=0, help="With --label, a longer pause (seconds) ends a recording.")
    ] = 5.0,
    person: Annotated[
        list[str] | None,
        typer.Option(
            help="Follows one tracked person: an idx, or main for the one in most frames. Give it "
            "once, or once for each file. [default: each frame's most confident person]"
        ),
    ] = None,
    all_joints: Annotated[
        bool, typer.Option("--all-joints", help="Keeps the joints beyond COCO's 17 too.")
    ] = False,
) -> None:
    """Turns AlphaPose's JSON into a table, with one person of each frame as a row.

    Example: engine data import alphapose fall.json walk.json --label fall --label walk -o mine.csv
    """
    import pyarrow.csv
    import pyarrow.parquet

    from engine.methods.noisy_labels.alphapose import import_with_label_file, import_with_labels
    from engine.methods.noisy_labels.frames import SWITCHES

    suffix = output.suffix.lower()
    if suffix not in (".parquet", ".csv", ".tsv"):
        raise InputError(f"--output must end in .parquet, .csv or .tsv, and {output} does not.")
    if output.resolve() in [file.resolve() for file in (*files, labels) if file]:
        raise InputError(f"--output would overwrite the input {output}. Choose another name.")
    if labels and not label:
        table, counts = import_with_label_file(files, labels, person or (), all_joints)
    elif label and not labels:
        table, counts = import_with_labels(files, label, gap, person or (), all_joints)
    else:
        raise InputError("give either --labels with UP-Fall's label file, or a --label per file.")
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        if suffix == ".parquet":
            pyarrow.parquet.write_table(table, output)
        else:
            options = pyarrow.csv.WriteOptions(delimiter="," if suffix == ".csv" else "\t")
            pyarrow.csv.write_csv(table, output, options)
    except OSError as error:
        raise InputError(f"cannot write {output}: {error}.") from None
    for name, count in counts.items():
        typer.echo(f"{name}: {count}")
    if SWITCHES in counts:
        typer.echo("Warning: the rows are of several people. --person follows one.", err=True)
    typer.echo(
        f"Use it as data: {{format: table, path: {output.resolve()}, group: recording}}", err=True
    )
