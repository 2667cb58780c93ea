"""Errors that reach the user as a message, never as a traceback."""

from collections.abc import Iterable


class TripupError(Exception):
    """An error of usage or set-up. The message names the cause and the fix; the command exits 2."""


def nearest_name(word: str, known: Iterable[str]) -> str | None:
    """Returns the known name of which this word is most likely a misspelling, if any is near."""
    import difflib  # kept off the start-up path

    return next(iter(difflib.get_close_matches(word, known, n=1, cutoff=0.5)), None)


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Returns a sentence that offers the nearest known name, or lists the choices when none is near."""
    names = sorted(known)
    if not names:
        return "There are none."
    nearest = nearest_name(word, names)
    if nearest is not None:
        return f'Did you mean "{nearest}"?'
    return f"The choices are: {', '.join(names)}."


def refuse_newer(what: str, found: int, supported: int) -> None:
    """Raises TripupError if `what`, a stored file, is in a newer format than this tripup supports."""
    if found > supported:
        raise TripupError(
            f"{what} is in format {found}, and this tripup reads formats up to {supported}. Upgrade tripup to open it."
        )
