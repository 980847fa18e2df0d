"""MLflow as a mirror of the store. Only `database` can be imported without loading MLflow."""
