"""The verbs, shared by the command line and by Python."""
