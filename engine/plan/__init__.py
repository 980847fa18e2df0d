"""From cells to trials to packs: what a sweep needs, and what can run next. No Ray here."""
