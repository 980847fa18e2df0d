"""Running a trial apart from the user's files, and watching what it does."""
