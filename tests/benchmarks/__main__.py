"""Run every benchmark, or those named, and print Markdown tables."""

import argparse
from importlib import import_module

SECTIONS = [
    "search",
    "headline",
    "boosting",
    "wide",
    "subjects",
    "later",
    "competitions",
    "credit",
    "accuracy",
    "tables",
    "reading",
    "explaining",
    "intervals",
    "bands",
    "places",
    "dependent",
    "dense",
    "compiled",
    "scale",
    "cliffs",
    "costs",
    "routing",
    "auto",
    "growth",
    "attention",
    "cluster",
]

# Worker processes import this module again.
if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m tests.benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of: {', '.join(SECTIONS)}")
    chosen = parser.parse_args().sections or SECTIONS
    if set(chosen) - set(SECTIONS):
        parser.error(f"choose sections from: {', '.join(SECTIONS)}")
    for section in chosen:
        print(f"\n## {section}")
        import_module(f"{__package__}.{section}").main()
