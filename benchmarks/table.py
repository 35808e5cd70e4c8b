"""Rows of figures, printed as they come."""

from __future__ import annotations


def row(name: str, *cells: object) -> None:
    texts = (f"{cell:.3g}" if isinstance(cell, float) and cell < 1e3 else cell for cell in cells)
    columns = (f"{text:>15,.0f}" if isinstance(text, float) else f"{text!s:>15}" for text in texts)
    print(f"{name:26}{''.join(columns)}", flush=True)
