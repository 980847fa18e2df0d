"""`engine check`."""

import sys
from contextlib import redirect_stdout

import typer

from engine.cli.options import DataRoot, Profile, Sets, SpecFile, Where


def check(
    spec: SpecFile,
    profile: Profile = None,
    sets: Sets = None,
    where: Where = None,
    data_root: DataRoot = None,
) -> None:
    """Tests that a spec's methods repeat, resume, share steps and pack without changing results.

    Example: engine check examples/distil.yaml --set config.epochs=4

    It trains each variant's first cell several times on this machine's CPU, so give it a small
    config. Searched keys take the low end of their ranges.

    A seed must give the same result twice, and a resumed run must equal an unbroken one. A pack
    must equal its members alone, to 1e-4. The exit code is 1 if a promise is broken.

    It also tests the spec's `length.continues` and `starts_at`, so run it before you trust them.
    They usually fail because a schedule depends on the number of epochs, a restored optimizer
    brings back the other trial's rate, or the state lacks a random generator.
    """
    from engine.api.checking import check_methods
    from engine.driver.request import Request

    request = Request(spec, profile, sets or (), where or (), data_root=data_root)
    result, shown, broken = sys.stdout, None, False
    with redirect_stdout(sys.stderr):  # a method's prints are not the result
        for label, (promise, verdict, detail) in check_methods(request):
            lines = [label] * (label != shown)
            lines.append(f"  {promise}: {verdict}" + (f" ({detail})" if detail else ""))
            print(*lines, sep="\n", file=result, flush=True)
            shown, broken = label, broken or verdict == "BROKEN"
    raise typer.Exit(int(broken))
