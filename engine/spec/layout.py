"""A spec's `report:`: how its table is laid out."""

from pydantic import BaseModel, ConfigDict


class Layout(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    metrics: list[str] | None = None
    """The metrics to show. By default, the method's primary ones."""
