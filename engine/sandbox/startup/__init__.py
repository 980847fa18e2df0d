"""What a trial's Python children load as they start. It may import only the standard library."""
