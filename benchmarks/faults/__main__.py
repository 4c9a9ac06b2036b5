"""The classic faults, ours beside the published figures.   python -m benchmarks.faults [NAME...]"""

import sys
from importlib import import_module

from calibrant import device

FAULTS = [
    "pseudoreplication",
    "correct_then_test",
    "double_dipping",
    "selection_leak",
    "forking_paths",
    "relatedness",
    "outliers",
]

print("| Fault | Setting | Method | Rate (95% interval) | Published |\n" + "| --- " * 5 + "|")
for name in sys.argv[1:] or FAULTS:
    last = ("", "", "")
    for setting, method, rate, low, high, published in import_module(
        f"benchmarks.faults.{name}"
    ).rows(device.choose()):
        now = name.replace("_", " ").capitalize(), setting, published
        fault, setting, published = (new * (new != old) for new, old in zip(now, last, strict=True))
        ours = f"{rate:.3f} ({low:.3f} to {high:.3f})"
        print(
            f"| {fault} | {setting} | `{method}` | {ours} | {published} |",
            flush=True,
        )
        last = now
