"""The budgeted search beside its peers, on learning curves that need no training."""
