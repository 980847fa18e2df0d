"""From what a command printed and wrote to its curve and its result, as a pure function."""
