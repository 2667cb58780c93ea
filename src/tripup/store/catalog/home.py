"""The `.tripup` folder, which holds what belongs to one machine."""

from pathlib import Path


def make_home(folder: Path) -> None:
    """Makes the folder, and keeps it out of git: it holds copies of the user's files and databases."""
    folder.mkdir(exist_ok=True)
    ignore = folder / ".gitignore"
    if not ignore.exists():
        ignore.write_text("*\n")
