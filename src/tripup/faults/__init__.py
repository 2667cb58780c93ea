"""One fault a file. Each is written once, against the neutral form, and registered as a user's would be."""
