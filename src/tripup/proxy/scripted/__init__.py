"""The stand-in for the model under `--model scripted`. It is pure: a reply follows from the request alone."""
