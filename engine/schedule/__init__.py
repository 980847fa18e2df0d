"""Which trial trains when and where, and at what cost. It knows nothing of Ray."""
