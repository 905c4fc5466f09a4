"""`elsewise view`."""

import threading
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def view(
    folder: Annotated[Path, Argument(metavar="DIR", help="What another command wrote as its --out.")],
    port: Annotated[int | None, Option(min=1, max=65535, help="The port to listen on. [default: a free one]")] = None,
    browser: Annotated[bool, Option(help="Open the address in your browser.")] = True,
) -> None:
    """Look through a results folder in your browser, offline."""
    import webbrowser

    from elsewise.viewer.server import Viewer

    with Viewer(folder, port) as viewer, suppress(KeyboardInterrupt):
        print(f"Open {viewer.address}\nPress Ctrl+C to stop.", flush=True)
        if browser:  # Some browsers return only once they are closed.
            threading.Thread(target=webbrowser.open, args=[viewer.address], daemon=True).start()
        viewer.serve_forever()
