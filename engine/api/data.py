"""`data check`: each data set of a spec, as its method reads it."""

from engine.driver.request import Request
from engine.method import Description, InputError
from engine.method.config import hooks_of, sections
from engine.spec import choose_cells
from engine.spec.settings import within


def describe_data(request: Request) -> dict[str, Description]:
    """By the settings that name each data set."""
    described: dict[str, Description] = {}
    seen = set()
    for cell in choose_cells(request.sweep().cells, request.where):
        for prefix, section in sections(cell.config({})):
            if (identity := section.model_dump_json()) in seen:
                continue
            seen.add(identity)
            try:
                description = hooks_of(section).describe()
            except InputError as error:
                raise cell.located(within(prefix, error)) from None
            if description:
                given = (
                    f"{k}: {n.typed()}" for k, n in cell.settings.items() if k.startswith(prefix)
                )
                described[", ".join(given) or f"The default data of {cell.method.name}"] = (
                    description
                )
    if not described:
        raise InputError(
            f"{request.spec}: its methods have no Config.describe() to describe data with."
        )
    return described
