"""One Optuna study for each cell."""
