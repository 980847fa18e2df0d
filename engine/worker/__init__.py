"""The processes that train trials and write their results. They need no Ray."""
