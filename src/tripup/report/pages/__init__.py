"""The HTML pages. One set of templates makes the single file, the served catalog and the published site."""
