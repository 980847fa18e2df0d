"""Running a command as a trial, and reading its metrics while it runs."""
