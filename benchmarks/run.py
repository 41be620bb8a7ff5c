"""Print every measurement, each beside its peer's from the same run. Leave the machine otherwise idle."""

import argparse
from pkgutil import resolve_name

from harness import Row

# Each group is a function of a module here, which is imported only if it is wanted: some need peers.
GROUPS = {
    "learning": "learning:measure",
    "environments": "environments:measure",
    "interfaces": "interfaces:measure",
    "bandits": "bandits:measure",
    "casino": "casino:measure",
    "casino_accuracy": "casino:accuracy",
    "planning": "planning:measure",
    "temporal_difference": "temporal_difference:measure",
    "solving": "solving:measure",
    "tabulating": "tabulating:measure",
    "logs": "logs:measure",
    "reading": "reading:measure",
    "commands": "commands:measure",
    "quality": "quality:measure",
    "standard_errors": "standard_errors:measure",
    "coverage": "logs:coverage",
    "million": "solving:million",
}


def short(number: float) -> str:
    scale, suffix = (1e6, "M") if number >= 1e6 else (1e3, "k") if number >= 1e4 else (1, "")
    return f"{number / scale:.4g}{suffix}"


def line(row: Row) -> str:
    text = f"{row.name:<62} {short(row.ours):>9} {row.unit}"
    if row.peer is not None:
        text += f" = {row.ours / row.peer:.2f}x {row.peer_name} ({short(row.peer)})"
    elif row.peer_name:
        text += f" ({row.peer_name} is not installed)"
    return f"{text}  [goal: {row.goal}]" if row.goal else text


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("group", nargs="?", choices=GROUPS, help="only this group")
    chosen = parser.parse_args().group
    for group in [chosen] if chosen else GROUPS:
        print(f"\n# {group}")
        for row in resolve_name(GROUPS[group])():
            print(line(row), flush=True)
