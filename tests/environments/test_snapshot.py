import csv
import io
import sqlite3
from contextlib import closing
from datetime import date

import duckdb
import openpyxl
import pytest

from practicum.environments.sql.notes import Notes
from practicum.environments.sql.prompt import Prompter
from practicum.environments.sql.sandbox import Sandbox
from practicum.environments.sql.snapshot import take_snapshot, take_snapshots
from practicum.environments.sql.values import ValueIndex
from practicum.errors import PracticumError
from practicum.project.inputs import export_example_data
from tests.support import LIMITS, shared_data

CLEAN = "code,price,sold\n007,1.5,2024-01-13\n010,,2024-02-01\n"
ROWS = [["007", 1.5, "2024-01-13"], ["010", None, "2024-02-01"]]


def links(database):
    return {(join.child, join.column, join.parent, join.key) for join in database.schema().joins}


def rows_of(tmp_path, content, name="t.csv"):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    database = take_snapshot(tmp_path / "in", tmp_path / "out")
    with Sandbox(database, LIMITS) as sandbox:
        return sandbox.run(f"select * from {database.schema().tables[0].sql}").rows


def test_joins_are_inferred_from_values_and_names(database):
    assert links(database) == {
        ("customers", "home", "regions", "code"),
        ("orders", "customer_id", "customers", "id"),
        ("orders", "product_id", "products", "product_id"),
    }


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("\n0", "\r\n   \n0") + " ",
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Sales, 2024\nExported by hand\n\n" + CLEAN,
        CLEAN.replace("2024-01-13", "1/13/24").replace("2024-02-01", "2/1/24"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",,", ",NA,"),
        CLEAN.replace("\n0", "\n\n0") + ",,\n",
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("1.5", " $1.50"),
        CLEAN.replace("2024-01-13", "13 Jan 2024").replace("2024-02-01", '"February 1, 2024"'),
        "Sales report\n\n" + CLEAN,
        "Sales report,,\n,,\n" + CLEAN,
        CLEAN.replace("2024-01-13", "13/01/2024").replace("2024-02-01", "01/02/2024"),
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(tmp_path, content):
    assert rows_of(tmp_path, content) == ROWS


@pytest.mark.parametrize("content", ['a,b\n"1,234.5",1\n7,SW1\n', "a;b\n1.234,5;1\n7;SW1\n", "a;b\n1 234,5;1\n7;SW1\n"])
def test_grouped_digits_are_numbers_and_codes_stay_text(tmp_path, content):
    assert rows_of(tmp_path, content) == [[1234.5, "1"], [7, "SW1"]]


def test_exponents_are_numbers_and_codes_with_an_e_are_not(tmp_path):
    rows = rows_of(tmp_path, "a,b\n1e3,12E4\n1.5E2,1E3\n2.5e-1,7E1\n0.5,2E2\n")
    assert rows == [[1000, "12E4"], [150, "1E3"], [0.25, "7E1"], [0.5, "2E2"]]


def test_the_example_data_loads_whole_with_its_joins(tmp_path):
    export_example_data(tmp_path / "flights")
    database = take_snapshot(tmp_path / "flights", tmp_path / "out")
    assert sum(table.rows for table in database.schema().tables) == 336_776 + 26_115 + 3_322 + 1_458 + 16
    assert {("flights", "carrier", "airlines", "carrier"), ("flights", "dest", "airports", "faa")} <= links(database)


def test_an_empty_database_among_several_is_left_out_and_named(tmp_path, capsys):
    for name, rows in {"full": "values (1)", "void": "select 1 where false"}.items():
        (tmp_path / "in" / name).mkdir(parents=True)
        with closing(sqlite3.connect(tmp_path / "in" / name / f"{name}.sqlite")) as connection:
            connection.executescript(f"create table t (n); insert into t {rows}")
    take_snapshots(tmp_path / "in", tmp_path / "out", Notes())
    assert [each.name for each in (tmp_path / "out").iterdir()] == ["full"]
    assert "void has no rows" in capsys.readouterr().err


def test_excel_and_json_lines_read_like_the_clean_file(tmp_path):
    book = openpyxl.Workbook()
    for row in (
        ["Sales"],
        [],
        ["code", "price", "sold"],
        ["007", 1.5, date(2024, 1, 13)],
        [],
        ["010", "NA", date(2024, 2, 1)],
    ):
        book.active.append(row)
    book.save(saved := io.BytesIO())
    lines = (
        '{"code": "007", "price": 1.5, "sold": "2024-01-13"}\r\n\n{"sold": "2024-02-01", "price": "NA", "code": "010"}'
    )
    for name, content in {"t.xlsx": saved.getvalue(), "t.jsonl": lines}.items():
        (tmp_path / name).mkdir()
        assert rows_of(tmp_path / name, content, name) == ROWS


def test_what_is_retyped_is_said(tmp_path, capsys):
    rows = rows_of(tmp_path, 'country,share,said\nNA,5%,"a \\"b\\""\nZA,NA,NA\n')
    assert rows == [["NA", 5, 'a "b"'], ["ZA", None, None]]
    assert "NA read as missing; NA kept as a code in country; share read as numbers in %" in capsys.readouterr().err


def test_untidy_web_tables_keep_every_row_or_are_refused_by_name(tmp_path):
    files, read = sorted(shared_data("wikitablequestions/csv").glob("*/*.csv"))[::4], 0
    for file in files:
        try:
            (table,) = take_snapshot(file, tmp_path, perturbed=False).schema().tables
        except PracticumError as error:
            assert str(file) in str(error)
        else:
            with file.open(newline="") as text:
                assert table.rows == sum(any(row) for row in csv.reader(text, escapechar="\\")) - 1, file
            read += 1
    assert read > 0.7 * len(files)


def test_awkward_names_and_a_country_called_na(tmp_path):
    assert rows_of(tmp_path, "order,prix é\nNA,1\nZA,2\n", "it's [my] data.CSV") == [["NA", 1], ["ZA", 2]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,sold\n1,01/02/2024\n2,03/04/2024\n", "day-first or month-first"),
        ("a,b\ncafé,1\n".encode("latin-1"), "UTF-8"),
        ("a,b\n1,2.5\n2,#DIV/0!\n3,4\n", "column b holds numbers and also '#DIV/0!'"),
        ("a,b\n1,$2.5\n2,€3\n", "several currencies"),
        ("a,b\nx,2\ny,3\nTotal,5\n", "row of totals"),
        ("a;b\n1.234;x\n2.500;y\n", "1.234 could be a decimal or a thousand times that"),
        ('a,b\n1,"open\n2,x\n3,y\n', "line 2 has a stray quote"),
        ("a,b\nx,y\na,b\nz,w\n", "repeats its header"),
        ("a,b\n2024-01-13,x\n2024-01-14,x\nsoon,x\n", "holds dates and also 'soon'"),
        ("a,b\n", "no table with any rows"),
        ("a,b\n1,2\n3,4\n5,6,7\n8,9,10\n11,12,13\n", r"t\.csv: line 4 has 3 cells"),
    ],
)
def test_an_unclear_file_is_refused_with_the_cause(tmp_path, content, message):
    with pytest.raises(PracticumError, match=message):
        rows_of(tmp_path, content)


def test_unusable_sources_are_refused(tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "notes.db").write_text("not a database")
    (tmp_path / "cut.sqlite").write_bytes(b"SQLite format 3\0" + b"x" * 200)
    causes = {
        "absent": "does not exist",
        "empty": "holds no CSV",
        "notes.db": "is not a SQLite",
        "cut.sqlite": "Cannot use",
    }
    for name, cause in causes.items():
        with pytest.raises(PracticumError, match=cause):
            take_snapshots(tmp_path / name, tmp_path / "out", Notes())


@pytest.mark.parametrize("connect", [sqlite3.connect, duckdb.connect])
def test_declared_keys_are_used_and_the_source_is_untouched(tmp_path, connect):
    source = tmp_path / "in" / "source.db"
    source.parent.mkdir()
    with closing(connect(source)) as connection:
        connection.execute('create table "group" (k integer primary key, label text)')
        connection.execute('create table item (n integer, owner integer references "group" (k))')
        connection.execute("""insert into "group" values (1, 'a'), (2, 'b')""")
        connection.execute("insert into item values (5, 1), (6, 1), (7, 2)")
        connection.commit()
    before = source.read_bytes()
    schema = take_snapshot(source, tmp_path / "out").schema()
    prompt = Prompter(schema, ValueIndex(schema, []), 999).instructions
    assert prompt.endswith('\n"group"(k, label)\nitem(n, owner -> "group")')
    assert schema.dialect == ("sqlite" if connect is sqlite3.connect else "duckdb")
    assert source.read_bytes() == before and list(source.parent.iterdir()) == [source]


def test_parquet_gives_the_same_schema_as_csv(shop, database, tmp_path):
    for file in shop.iterdir():
        duckdb.read_csv(str(file)).write_parquet(str(tmp_path / f"{file.stem}.parquet"))
    assert take_snapshot(tmp_path, tmp_path / "out").schema() == database.schema()


def test_the_perturbed_copy_keeps_its_joins_and_changes_its_values(desk):
    def both(query):
        return [desk.run(query, perturbed).rows for perturbed in (False, True)]

    assert both("select count(*) from orders anti join customers on customer_id = customers.id") == [[[0]], [[0]]]
    assert both("select count(distinct name) from customers") == [[[40]], [[40]]]
    assert both("select count(*) from orders") == [[[300]], [[240]]]
    original, perturbed = both("select price from products order by product_id")
    assert sum(a != b for a, b in zip(original, perturbed, strict=True)) > 20


def test_northwind_opens_with_its_spaced_name_and_empty_tables(tmp_path):
    database = take_snapshot(shared_data("northwind/northwind.sqlite"), tmp_path)
    assert ("Order Details", "OrderID", "Orders", "OrderID") in links(database)
    assert database.schema().table("Orders").column("OrderDate").kind == "date"
    assert len(database.schema().tables) == 13
