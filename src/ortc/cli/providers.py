"""Try each provider, and say why one cannot load."""

import argparse
from collections.abc import Sequence
from typing import Any

from .arguments import add_json_flag
from .table import print_table
from .terminal import print_json, printable, progress

EXAMPLES = """examples:
  ortc providers
  ortc providers --check"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """--check and --json."""
    meaning = "compare each usable provider with the CPU on a few small jobs, for a bug report"
    parser.add_argument("--check", action="store_true", help=meaning)
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    """The status is 1 if a check fails. A provider that cannot load is no failure."""
    from .._library import library
    from ..runtime.probe import check_providers

    entries = [_entry(name, reason) for name, reason in check_providers().items()]
    runtime = library()
    document: dict[str, Any] = {
        "library": str(runtime.path),
        "version": runtime.version,
        "providers": entries,
    }
    if args.check:
        document["machine"] = _machine()
        document["checks"] = _checks([entry["name"] for entry in entries if entry["usable"]])
    (print_json if args.json else _print)(document)
    return int(any(check["status"] == "failed" for check in document.get("checks", ())))


def _entry(name: str, reason: str | None) -> dict[str, Any]:
    from ..runtime.providers import plugins
    from ..runtime.providers.choose import find

    brief = reason and reason.removeprefix(f"the {name} provider cannot load: ")
    entry: dict[str, Any] = {"name": name, "usable": not reason, "reason": brief}
    if not reason and (plugin := find(name).plugin):
        entry["devices"] = list(map(str, plugins.devices(plugin)))
    return entry


def _machine() -> dict[str, str]:
    """What a bug report needs. The host's name is left out."""
    import platform
    from importlib import metadata

    from .. import __version__
    from .._cores import usable_cores
    from ..runtime.providers import hardware, nvidia

    packages = {
        f"{package.name} {package.version}"
        for package in metadata.distributions()
        if str(package.name).startswith(("onnxruntime", "nvidia", "tensorrt", "openvino"))
    }
    processors = [f"{hardware.type_of(p)} {hardware.name_of(p)}" for p in hardware.processors()]
    facts = {
        "ortc": f"{__version__}, on Python {platform.python_version()}",
        "system": f"{platform.platform()}, with {usable_cores()} cores",
        "packages": ", ".join(sorted(packages)),
        "hardware": ", ".join(processors),
    }
    if driver := nvidia.driver():
        cards = ", ".join(driver.cards) or "no card"
        facts["nvidia"] = "{}; a driver for CUDA {}.{}".format(cards, *driver.cuda)
    return facts


def _checks(providers: Sequence[str]) -> list[dict[str, Any]]:
    from .provider_checks import CHECKS, run_checks

    rows: list[dict[str, Any]] = []
    with progress("checks") as show:
        for provider in providers:
            for check, (status, difference, seconds, note) in run_checks(provider):
                row = {"provider": provider, "check": check, "status": status}
                rows.append(
                    {**row, "difference": difference, "ms": seconds and seconds * 1e3, "note": note}
                )
                show(provider, len(rows), len(providers) * len(CHECKS))
    return rows


def _print(document: dict[str, Any]) -> None:
    print(printable(f"ONNX Runtime {document['version']}, {document['library']}"), end="\n\n")
    if "checks" in document:
        print_table(list(document["machine"].items()))
        print()
        header = "provider", "check", "result", "difference", "ms", ""
        print_table(list(map(_check_row, document["checks"])), header, numbers=range(3, 5))
        print()
    # Not as a table, which would break a remedy's command over several lines.
    for entry in sorted(document["providers"], key=lambda entry: not entry["usable"]):
        state = "usable" if entry["usable"] else "no"
        detail = entry["reason"] or "; ".join(entry.get("devices", ()))
        print(printable(f"{entry['name']:8}  {state:6}  {detail}".rstrip()))


def _check_row(check: dict[str, Any]) -> tuple[str, ...]:
    measured = check["ms"] is not None
    figures = (f"{check['difference']:.1e}", f"{check['ms']:.2f}") if measured else ("", "")
    return check["provider"], check["check"], check["status"], *figures, check["note"]
