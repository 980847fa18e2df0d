"""Rivals of the built-in methods, as plain functions. The extra `rivals` has their libraries."""
