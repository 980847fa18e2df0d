"""What a trial may depend on, and whether it has changed."""
