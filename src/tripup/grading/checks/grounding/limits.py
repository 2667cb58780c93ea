"""The bounds that several modules share, which keep grading quick however long a run is."""

HEAD_CHARS = 2000  # characters read at the start or the end of a text, where a pattern looks for a single phrase
SMALL_CHARS = 4000  # characters of a small text; in a longer one, any word or value may occur by chance
MAX_CALLS = 50  # the latest calls that are compared with an answer
