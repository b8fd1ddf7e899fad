"""`ktune devices`: what each backend can run on."""

import json
import textwrap
from collections.abc import Iterator
from typing import Annotated, Any

import typer


def devices(
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    timeout: Annotated[
        float, typer.Option(min=0, metavar="SECONDS", help="How long a backend may take to answer.")
    ] = 60,
) -> None:
    """List each backend's devices and limits.

    For a backend that cannot run, say why and what mends it.

    \b
    Examples:
      ktune devices
      ktune devices --json | jq '.backends[].devices[].name'
    """
    from kernel_tuner_core.cli.probe import probe_backends

    backends = probe_backends(timeout)
    if as_json:
        typer.echo(json.dumps({"format_version": 1, "backends": backends}, indent=2))
    else:
        typer.echo("\n\n".join("\n".join(_lines(backend)) for backend in backends))


def _lines(backend: dict[str, Any]) -> Iterator[str]:
    others = [language for language in backend["languages"] if language != backend["name"]]
    yield typer.style(backend["name"], bold=True) + (f" (also {', '.join(others)})" if others else "")
    if backend["error"]:
        yield textwrap.indent(f"unavailable: {backend['error']}", "  ")
    elif not backend["devices"]:
        yield "  no devices"
    for device in backend["devices"]:
        yield f"  {device['name']}" + (" (CPU)" if device["is_cpu"] else "")
        limits = {key: device[key] for key in ("max_group_size", "max_group_shape")}
        facts = {
            key: value
            for key, value in _flattened(device["details"] | limits)
            if value not in (None, "", device["name"])
        }
        width = max(map(len, facts), default=0)
        yield from (f"    {key:{width}}  {value}" for key, value in facts.items())


def _flattened(facts: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in facts.items():
        yield from _flattened(value) if isinstance(value, dict) else [(key, value)]
