"""The options that say how to read a command's table."""

from typing import Annotated

import typer

Encoding = Annotated[str | None, typer.Option(help="The encoding of a file that is not in UTF-8, such as cp932.")]
HeaderRows = Annotated[int | None, typer.Option(min=1, help="The number of rows in the header, if it is misjudged.")]
