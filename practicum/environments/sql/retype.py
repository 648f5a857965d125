"""Gives each column of a table of text its type. A column is converted whole or not at all, and a doubt is an error."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import duckdb

from practicum.environments.sql.schema import literal, quote
from practicum.errors import PracticumError

_WORDS_FOR_MISSING = ["NA", "N/A", "n/a", "#N/A", "NULL", "null", "NaN", "nan", "None"]
_MISSING = [*_WORDS_FOR_MISSING, "-", "--", "\u2013", "\u2014", "?"]
_SAMPLED_ROWS = 20_000
_SPACES = r" \x{a0}\x{202f}"
_UNIT = "[$€£¥%]"
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_NAMED_DATES = ["%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"]


def _number(decimal: str, grouping: str) -> tuple[str, str]:
    """No leading zero, plus sign or twentieth digit: those make a code, as does the E of 12E4."""
    plain = rf"(0|[1-9]\d{{0,17}}|[1-9]\d{{0,2}}([{grouping}]\d{{3}})+)([{decimal}]\d+)?|[{decimal}]\d+"
    digits = rf"(({plain})([eE][-+]\d+)?|\de\d\d?|\d[{decimal}]\d+[eE]\d\d?)"
    amount = f"({_UNIT}[{_SPACES}]?)?[-\u2212]?{digits}([{_SPACES}]?{_UNIT})?"
    bare = f"regexp_replace(@, {literal(f'[{grouping}{_SPACES})]|{_UNIT}')}, '', 'g')"
    return rf"[-\x{{2212}}]?{amount}|\({amount}\)", f"translate({bare}, ',(\u2212', '.--')"


def _date(formats: Sequence[str]) -> str:
    return f"try_strptime(@, {[each + clock for each in formats for clock in _CLOCKS]})"


_ORDERED = r"\d\d?[-/.]\d\d?[-/.](\d\d|\d{4})( .*)?"
# For each reading: what the text looks like, and its value. `@` stands for the text.
_READINGS = {
    "point": _number(".", ",'"),
    "comma": _number(",", f".{_SPACES}"),
    "iso": (r"\d{4}[-/]\d\d?[-/]\d\d?([ T].*)?", "try_cast(@ as timestamptz)::timestamp"),
    "named": (r".*[A-Za-z]{3}.*\d{4}.*", _date(_NAMED_DATES)),
    "day first": (_ORDERED, _date([f"%d{mark}%m{mark}%{year}" for year in "yY" for mark in "/.-"])),
    "month first": (_ORDERED, _date([f"%m{mark}%d{mark}%{year}" for year in "yY" for mark in "/.-"])),
    "truth": ("(?i)true|false", "try_cast(@ as boolean)"),
}
_TIDY = {
    "bigint": (r"-?(0|[1-9]\d{0,17})", ["point", "comma"]),
    "double": (r"-?(0|[1-9]\d{0,14})(\.\d+)?", ["point"]),
    "date": (r"\d{4}-\d\d-\d\d", ["iso"]),
}


@dataclass
class _Column:
    name: str
    fits: list[str] = field(default_factory=list)  # the readings that every value has
    markers: list[str] = field(default_factory=list)  # of missing values
    tidy: str = ""  # its value, if a plain cast gives that

    @property
    def text(self) -> str:
        return f"nullif(trim(replace({quote(self.name)}, chr(160), ' ')), '')"

    @property
    def present(self) -> str:
        return f"case when {self.text} not in {tuple(_MISSING)} then {self.text} end"

    def read(self, reading: str) -> str:
        return _READINGS[reading][1].replace("@", self.present)


class Retyping:
    def __init__(self, connection: duckdb.DuckDBPyConnection, table: str, place: str, delimiter: str) -> None:
        """`place` names the table in messages."""
        self._connection, self._table, self._place, self._delimiter = connection, table, place, delimiter
        self.remarks: list[str] = []

    def expressions(self, names: Sequence[str]) -> dict[str, str]:
        columns = [self._examine(_Column(name)) for name in names]
        proven = {column.fits[0] for column in columns if len(column.fits) == 1}
        markers = sorted({marker for column in columns if column.fits for marker in column.markers})
        if markers:
            self.remarks.append(f"{' and '.join(markers)} read as missing")
        words = [marker for marker in markers if marker in _WORDS_FOR_MISSING]
        return {c.name: self._typed(c, proven) if c.fits else self._left_as_text(c, words) for c in columns}

    def _one(self, selected: str, source: str = "") -> tuple:
        return self._connection.execute(f"select {selected} from {source or self._table}").fetchall()[0]

    def _examine(self, column: _Column) -> _Column:
        """A sample rules most readings out, and the whole column must then bear out the rest."""
        values = f"(select {column.present} as value from {self._table} where value notnull"
        tests = {
            reading: f"if(regexp_full_match(value, {literal(shape)}), {read.replace('@', 'value')} notnull, false)"
            for reading, (shape, read) in _READINGS.items()
        }
        shares = self._one(
            ", ".join(f"avg({test}::int)" for test in tests.values()), f"{values} limit {_SAMPLED_ROWS})"
        )
        likely = [reading for reading, share in zip(tests, shares, strict=True) if share and share > 0.5]
        if self._is_tidy(column, [reading for reading, share in zip(tests, shares, strict=True) if share == 1]):
            return column
        if likely:
            odd = self._one(
                ", ".join(f"first(value) filter (where not {tests[each]})" for each in likely), f"{values})"
            )
            column.fits = [reading for reading, example in zip(likely, odd, strict=True) if example is None]
            if not column.fits:
                self._doubt(column, likely[0], odd[0])
        (column.markers,) = self._one(f"list(distinct {column.text}) filter (where {column.text} in {tuple(_MISSING)})")
        column.markers = column.markers or []
        return column

    def _is_tidy(self, column: _Column, fitting: list[str]) -> bool:
        """Most columns are written as a program writes them, and one quick pass settles those."""
        name = quote(column.name)
        for kind, (shape, readings) in _TIDY.items():
            if fitting == readings:
                rest = f"select distinct {name} from {self._table} where not regexp_full_match({name}, '{shape}')"
                (others,) = self._one(f"list({name})", f"({rest} limit {len(_MISSING) + 2})")
                if set(others or []) <= {"", *_MISSING}:
                    column.fits, column.markers = readings, [marker for marker in others or [] if marker]
                    column.tidy = f"(case when {name} not in {('', *_MISSING)} then {name} end)::{kind}"
        return bool(column.tidy)

    def _doubt(self, column: _Column, reading: str, odd: str) -> None:
        """As text, decimals and dates would sort and compare wrongly. Whole numbers among words are likely codes."""
        numbers = reading in ("point", "comma")
        fraction = literal(r"[^a-zA-Z]*\d[.]\d+" if reading == "point" else r"[^a-zA-Z]*\d,\d+")
        if reading == "truth" or (
            numbers and not self._one(f"bool_or(regexp_full_match({column.text}, {fraction}))")[0]
        ):
            self.remarks.append(f"{column.name} left as text because of {odd!r}")
            return
        raise PracticumError(
            f"{self._place}: the column {column.name} holds {'numbers' if numbers else 'dates'} and also {odd!r}. "
            "Correct or empty such cells. If the column is meant as text, save the table as Parquet."
        )

    def _typed(self, column: _Column, proven: set[str]) -> str:
        if column.tidy:
            return column.tidy
        reading = self._chosen(column, proven)
        value = column.read(reading)
        if reading == "truth":
            return value
        if reading not in ("point", "comma"):
            if reading in ("day first", "month first"):
                self.remarks.append(f"{column.name} read as dates, {reading}")
            return f"{value}::date" if self._one(f"bool_and({value} = {value}::date)")[0] else value
        unit = f"nullif(regexp_extract({column.present}, '{_UNIT}'), '')"
        units, fractions = self._one(
            f"list(distinct {unit}) filter (where {unit} notnull), bool_or(regexp_matches({value}, '[.eE]'))"
        )
        if len(units or []) > 1:
            raise PracticumError(
                f"{self._place}: the column {column.name} has several currencies or units: {' '.join(sorted(units))}."
            )
        if units or reading == "comma":
            self.remarks.append(
                f"{column.name} read as numbers {f'in {units[0]}' if units else 'with a decimal comma'}"
            )
        return f"{value}::{'double' if fractions else 'bigint'}"

    def _chosen(self, column: _Column, proven: set[str]) -> str:
        """Of two readings that differ, the one that another column proves, or that the separator calls for."""
        first, second = column.fits[0], column.fits[-1]
        if first == second:
            return first
        marked = f"regexp_matches({column.present}, '[.,]')" if first == "point" else "true"
        differs = f"case when {marked} then {column.read(first)} != {column.read(second)} end"
        (example,) = self._one(f"first({column.present}) filter (where {differs})")
        if example is None:
            return first
        if len(known := proven & {first, second}) == 1:
            return known.pop()
        if first != "point":
            raise PracticumError(
                f"{self._place}: the dates in {column.name}, such as {example}, could be day-first or month-first. "
                "Write them as YYYY-MM-DD."
            )
        if self._delimiter == "," or (self._delimiter != ";" and "," not in example):
            return "point"
        if self._delimiter == ";" and "," in example:
            return "comma"
        raise PracticumError(
            f"{self._place}: in {column.name}, {example} could be a decimal or a thousand times that. "
            "Write numbers without separators for thousands, and save the file with commas between its cells."
        )

    def _left_as_text(self, column: _Column, words: list[str]) -> str:
        """`NA` is missing only where the numbers say so too, and among two-letter codes it is one of them."""
        missing = [word for word in words if word in column.markers]
        if "NA" in missing and self._one(f"bool_and(regexp_full_match({column.present}, '[A-Z]{{2}}'))")[0]:
            missing.remove("NA")
            self.remarks.append(f"NA kept as a code in {column.name}")
        return f"case when {column.text} not in ({', '.join(map(literal, ['', *missing]))}) then {column.text} end"
