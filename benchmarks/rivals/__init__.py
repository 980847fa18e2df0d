"""Other answers to wrong labels, as plain functions. The extra `rivals` has their libraries."""
