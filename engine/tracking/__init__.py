"""All of MLflow, which mirrors the store. A module loads MLflow only when it must."""
