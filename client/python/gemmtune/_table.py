"""What the package shows to people: tables and a progress bar."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

T = TypeVar("T")
Row = dict[str, Any]

_BAR_WIDTH = 30


class Table(list[Row]):
    """A list of dictionaries, which prints in columns."""

    def __str__(self) -> str:
        names = list(dict.fromkeys(name for row in self for name in row))
        lines = [names, *([str(row.get(name, "")) for name in names] for row in self)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def with_progress(title: str, items: Sequence[T], shown: bool) -> Iterator[T]:
    """Yields the items, and meanwhile draws a bar on standard error if it is to be `shown`."""
    if not (shown and items):
        yield from items
        return
    try:
        for done in range(len(items) + 1):
            bar = "#" * (_BAR_WIDTH * done // len(items))
            text = f"\r{title} [{bar:{_BAR_WIDTH}}] {done}/{len(items)}"
            print(text, end="", file=sys.stderr, flush=True)
            yield from items[done : done + 1]
    finally:
        print(file=sys.stderr)
