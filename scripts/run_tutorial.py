"""Follows tutorials as a reader would, with the `python` and `nearfield` beside this interpreter.

A Python listing is added to the file that its first line names, and a shell listing is run.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


def follow(page: Path, folder: Path) -> Path:
    """Returns the picture that the page shows, as its code has drawn it."""
    text = page.read_text()
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    for language, listing in re.findall(r"(?ms)^```(python|sh)\n(.*?)^```", text):
        if language == "sh":
            environment = os.environ | {"PATH": path, "MPLBACKEND": "agg"}
            subprocess.run(["sh", "-ec", listing], cwd=folder, env=environment, check=True)
        else:
            with (folder / listing.splitlines()[0].removeprefix("# ")).open("a") as file:
                file.write(listing)
    (name,) = re.findall(r"\]\((\w+\.png)\)", text)
    return (folder / str(name)).resolve(strict=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", nargs="+", type=Path)
    parser.add_argument("--redraw", action="store_true", help="replace the pages' pictures")
    args = parser.parse_args()
    for page in args.pages:
        print(f"== {page}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            picture = follow(page, Path(folder))
            if args.redraw:
                shutil.copy(picture, page.parent)


if __name__ == "__main__":
    main()
