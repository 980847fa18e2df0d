"""The kinds of value that the parts of a spec are made of."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

MAX_TRIALS = 200_000

Settings = dict[str, Any]
Label = Annotated[str, BeforeValidator(lambda v: str(v) if isinstance(v, int | float) else v)]
_NUMBER = BeforeValidator(lambda v: str(v) if isinstance(v, bool) else v)  # or true would be 1
Count = Annotated[int, Field(ge=1, le=MAX_TRIALS), _NUMBER]
Trainings = Annotated[float, Field(ge=1, le=10_000), _NUMBER]
Seed = Annotated[int, Field(ge=0, lt=2**32), _NUMBER]


def _for_hovers(schema: dict[str, Any]) -> None:
    """Editors show `description` as plain text, and render only `markdownDescription`."""
    for one in (schema, *schema["properties"].values()):
        if "\n\n" in one.get("description", ""):
            one["markdownDescription"] = one["description"]


class Part(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        json_schema_extra=_for_hovers,
    )
