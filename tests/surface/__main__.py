"""Add what is new to the promises. Nothing is ever taken out."""

from tests.surface.listing import PROMISED, current, promised

PROMISED.write_text("".join(f"{line}\n" for line in sorted(promised() | current())))
