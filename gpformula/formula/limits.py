"""How large one call in a formula may grow. Each limit is checked before anything of that size is built."""

from gpformula.options import MAX_CELLS, MAX_COLUMNS

# Most levels of an interaction may be empty, and only those with rows become columns.
MOST_LEVELS = 10 * MAX_COLUMNS
# A sequence is a set of codes or of knots, or else has a value for each row. This many take 8 MB.
LONGEST_SEQUENCE = 1_000_000


def check_width(n_columns: float, n_rows: int) -> None:
    """Refuse a basis that no model could hold."""
    if n_columns > MAX_COLUMNS:
        raise ValueError(f"would make {n_columns:,.0f} columns; the limit is {MAX_COLUMNS:,}. Ask for fewer")
    if n_columns > n_rows:
        raise ValueError(f"would make {n_columns:,.0f} columns from only {n_rows:,} rows. Ask for fewer")
    if n_columns * n_rows > MAX_CELLS:
        raise ValueError(f"would make {n_columns * n_rows:,.0f} cells; the limit is {MAX_CELLS:,}. Ask for fewer")


def check_levels(n_levels: float, cure: str = "Ask for fewer", most: int = MOST_LEVELS) -> None:
    if n_levels > most:
        raise ValueError(f"would make {n_levels:,.0f} levels; the limit is {most:,}. {cure}")
