"""The process that runs one sweep: it plans, has trials trained, and keeps the record."""
