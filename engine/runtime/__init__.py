"""Training a plan's trials: all of Ray, and what happens on a worker."""
