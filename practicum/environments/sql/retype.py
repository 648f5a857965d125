"""Finds the numbers and dates that a CSV file spells in a way that left them as text.

As text they would sort and compare wrongly, so each such column is converted whole, or the file is refused.
"""

from pathlib import Path

import duckdb

from practicum.environments.sql.schema import literal, quote
from practicum.errors import PracticumError

_MONTH_NAME_DATES = ["%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y"]
_CURRENCY = "[$€£¥]"
_SPACES = r" \x{a0}\x{202f}"


def retype(connection: duckdb.DuckDBPyConnection, table: str, column: str, decimal: str, file: Path) -> None:
    """`decimal` is the file's decimal mark."""
    name, source = quote(column), quote(table)
    text = f"nullif(trim({name}), '')"
    # Without a decimal comma, digits in spaced threes are as likely to be a phone number.
    grouping = "[,]" if decimal == "." else f"[.{_SPACES}]"
    digits = rf"(0|[1-9]\d*|[1-9]\d{{0,2}}({grouping}\d{{3}})+)([{decimal}]\d+)?"  # no leading zero: that is a code
    is_number = f"regexp_full_match({text}, {literal(f'-?{_CURRENCY}?{digits}( ?{_CURRENCY})?')})"
    number = f"replace(regexp_replace({text}, '{grouping}|{_CURRENCY}| ', '', 'g'), ',', '.')"
    date = f"try_strptime({text}, {_MONTH_NAME_DATES})"
    ((present, numbers, fractions, currencies, dates, indented, odd),) = connection.execute(
        f"""select count({text}), count_if({is_number}), count_if({is_number} and '{decimal}' in {name}),
            count(distinct nullif(regexp_extract({name}, '{_CURRENCY}'), '')),
            count({date}), count_if({name} ^@ ' ' and {text} notnull), first({name}) filter (where not {is_number})
        from {source}"""
    ).fetchall()
    if not present:
        return
    if numbers == present and currencies <= 1:
        change = f"{'double' if fractions else 'hugeint'} using {number}"
    elif present in (dates, indented):
        change = f"date using {date}" if dates == present else f"text using {text}"
    elif fractions and numbers > present / 2:
        found = repr(odd) if odd else "several currencies"
        raise PracticumError(
            f"{file}: the column {column} holds numbers and also {found}. Correct or empty such cells, and remove any "
            "second header row. If the column is meant as text, save the table as Parquet."
        )
    else:
        return
    connection.execute(f"alter table {source} alter {name} type {change}")
