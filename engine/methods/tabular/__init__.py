"""Reading users' tables, for every family of methods."""
