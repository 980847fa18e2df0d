"""`spue_plus`: SPUE-Net's protocol and schedule, with better pseudo-labels and features."""
