"""How large a design may be. Each limit is checked before the memory is asked for."""

from gpformula.errors import GpError
from gpformula.options import MAX_CELLS

MOST_COLUMNS = 100_000  # Several times a whole transcriptome, the widest frame that people commonly bring.
MOST_MARGINS = 4_000_000  # Pairs of a term and a possible margin: as many as 2,000 terms can have.
MOST_CONTRAST_LEVELS = 2_000  # A chosen contrast is a square matrix, which takes 32 MB at this size.


def refuse_if_oversized(n_rows: int, n_columns: int, hint: str = "") -> None:
    if n_columns > MOST_COLUMNS:
        raise GpError(
            f"The full model has at least {n_columns:,} columns; the limit is {MOST_COLUMNS:,}. "
            f"Drop terms or merge levels.{hint}"
        )
    if n_rows * n_columns > MAX_CELLS:
        raise GpError(
            f"The design has {n_rows:,} rows and at least {n_columns:,} columns; the limit is {MAX_CELLS:,} cells. "
            f"Drop terms, or select on a sample of the rows.{hint}"
        )
