"""Each page of the reference, by its file's name, as a function that returns its text."""

from docs.reference.generator import commands, methods, python, spec

PAGES = {
    "spec.md": spec.page,
    "commands.md": commands.page,
    "python.md": python.page,
    "methods.md": methods.page,
}
