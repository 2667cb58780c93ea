"""`tripup explore`: searches combinations of faults, random background failure, and other wordings of a task."""
