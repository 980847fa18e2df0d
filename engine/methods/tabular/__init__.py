"""Reading users' tables, for every family of methods. It imports none of them."""
