import csv
import gzip
import io
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from textblend.data.reader import read_labelled, read_texts, stream_texts
from textblend.errors import DataError

CLEAN = 'text,label\n"late, again",delivery\ncafé,NA\n404,007\n'
ROWS = [("late, again", "delivery"), ("café", "NA"), ("404", "007")]


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def pairs(data):
    return list(zip(data.texts, data.labels, strict=True))


def skipped_lines(data):
    return sorted(line for skipped in data.skipped.values() for line in skipped.first_lines)


SAME_ROWS = {
    "clean.csv": CLEAN,
    "bom.csv": "\ufeff" + CLEAN.replace("text", '"text"'),
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "unterminated.CSV": CLEAN.rstrip(),
    "semicolons.csv": "text;label\nlate, again;delivery\ncafé;NA\n404;007\n",
    "declared.csv": "sep=^\r\ntext^label\nlate, again^delivery\ncafé^NA\n404^007\n",
    "tabs.txt": "text\tlabel\nlate, again\tdelivery\ncafé\tNA\n404\t007\n",
    "titles.csv": 'Tickets\n"Exported,\nall teams",2024\n,\n\n' + CLEAN,
    "empty-rows.csv": CLEAN.replace("\n", "\n\n,\n  \n,,,\n"),
    "names.csv": CLEAN.replace("text,label", " Review Text , CATEGORY"),
    "spaces.csv": 'label, text\n delivery , "late, again"\nNA, café\n007, 404\n',
    "extra.csv": ',label,body,text\n0,delivery,x,"late, again"\n1,NA,,café\n2,007,y,404\n',
    "trailing.csv": 'text,label\n"late, again",delivery,\ncafé,NA,\n404,007,\n',
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "rows.jsonl": '\ufeff{"text": "late, again", "label": " delivery"}\r\n\n'
    '{"Label": "NA", "Text": "caf\\u00e9", "id": [1]}\n{"text": 404, "label": "007"}',
}


@pytest.mark.parametrize("name", SAME_ROWS)
def test_untidy_files_read_like_a_clean_one(write, name):
    data = read_labelled(write(SAME_ROWS[name], name))
    assert pairs(data) == ROWS
    assert data.n_skipped == 0


@settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.text('a,;|" \r\n\\\0é\u2028').map(lambda text: "x" + text), min_size=1),
    st.sampled_from(",;|\t"),
)
def test_whatever_the_csv_module_writes_is_read_back(write, texts, separator):
    rows = [(text, "a") for text in texts]
    content = io.StringIO(newline="")
    csv.writer(content, delimiter=separator).writerows([("text", "label"), *rows])
    assert pairs(read_labelled(write(content.getvalue()))) == rows


def test_a_cell_can_hold_a_long_document(write):
    document = "word, word\n" * 100_000
    assert read_labelled(write(f'text,label\n"{document}",a\n')).texts == [document]


def test_incomplete_rows_are_counted_with_their_lines(write):
    data = read_labelled(write('text,label\n"two\nlines",a\n ,b\nnull,c\n' + "alone\n" * 7))
    assert pairs(data) == [("two\nlines", "a"), ("null", "c")]
    assert data.describe_skipped() == [
        "1 row (line 4): no text",
        "7 rows (lines 6, 7, 8, 9, 10, ...): no label",
    ]


@pytest.mark.parametrize(
    "row", ["late, again,b,note", "late, again,b,", 'x,"open,\ny,shut",', "text,label,notes"]
)
def test_misshapen_rows_are_reported_and_not_misread(write, row):
    data = read_labelled(write(f"text,label,notes\nfirst,a,\n{row}\nlast,b,\n"))
    assert pairs(data) == [("first", "a"), ("last", "b")]
    assert skipped_lines(data) == [3]


@pytest.mark.parametrize("rest", ["next,b\n", 'next,b\n"quoted, text",c\n'])
def test_an_unclosed_quote_names_its_line(write, rest):
    with pytest.raises(DataError, match="line 3: a quoted cell"):
        read_labelled(write('text,label\nfine,a\n"never closed,a\n' + rest))


def test_tsv_may_be_quoted_or_not(write):
    content = 'text\tlabel\n"Good" film\ta\n"opens\tb\ncloses"\tc\n"two\nlines"\td\n"last\te\n\tf\n'
    data = read_labelled(write(content, "data.tsv"))
    assert data.texts == ['"Good" film', '"opens', 'closes"', "two\nlines", '"last']
    assert skipped_lines(data) == [8]


def test_json_values_stay_as_typed_and_bad_lines_are_reported(write):
    lines = [
        '{"text": "no label"}',
        '{"text": "a", "label": 1.50}',
        '{"text": "b", "label": false}',
        '{"text": NaN, "label": 0}',
        '{"text": "c", "label": ["x"]}',
        '{"text": "cut',
    ]
    data = read_labelled(write("\n".join(lines), "data.jsonl"))
    assert pairs(data) == [("a", "1.50"), ("b", "false")]
    assert skipped_lines(data) == [1, 4, 5, 6]


def test_flags_choose_columns(write):
    path = write("Report\nCustomer Says,text,Team\nhello,x,a\n")
    data = read_labelled(path, text_column="customer_says", label_column="team")
    assert pairs(data) == [("hello", "a")]
    assert (data.text_column, data.label_column, data.n_title_rows) == ("Customer Says", "Team", 1)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_need_the_flag(write, encoding):
    path = write(CLEAN.encode(encoding))
    with pytest.raises(DataError, match="--encoding"):
        read_labelled(path)
    assert pairs(read_labelled(path, encoding=encoding)) == ROWS


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.csv", "Title\nfoo;bar\n1;2\n", {}, "'foo', 'bar'. Choose with --text-column and --l"),
        ("a.csv", "body,message,label\n", {}, "more than one column that could be the text"),
        ("a.csv", "text,text,label\n", {}, "several columns named 'text'"),
        ("a.csv", CLEAN, {"label_column": "team"}, "no column named 'team'"),
        ("a.csv", CLEAN, {"text_column": "text", "label_column": "text"}, "both"),
        ("a.csv", "", {}, "is empty"),
        ("a.csv", "text,label\nx,\n", {}, "no row with both.*line 2"),
        ("a.csv", CLEAN, {"encoding": "klingon"}, "Unknown --encoding"),
        ("a.csv", CLEAN, {"format": "xml"}, "Unknown --format"),
        ("a.txt", CLEAN, {"format": "lines"}, "no labels"),
        ("a.pdf", CLEAN, {}, "not a known kind"),
        ("a.jsonl", CLEAN, {}, "not JSON Lines"),
        ("a.json", '[\n{"text": "a"},\n{"text": "b", "label": 1}\n]', {}, "not JSON Lines"),
        ("a.csv.gz", CLEAN, {}, "gzip"),
        ("a.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-12], {}, "gzip"),
    ],
)
def test_unusable_files_are_explained(write, name, content, options, message):
    with pytest.raises(DataError, match=message):
        read_labelled(write(content, name), **options)


def test_missing_files_and_folders_are_explained(tmp_path):
    with pytest.raises(DataError, match="Cannot read"):
        read_labelled(tmp_path / "absent.csv")
    with pytest.raises(DataError, match="folder"):
        read_labelled(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.txt", 'text\n\n"a\u2028b\x0c\r\n \nend', ["text", "", '"a\u2028b\x0c', " ", "end"]),
        ("a.txt", "", []),
        ("a.csv", 'text\nlate, again\n""\n\n"two\nlines"\n', ["late, again", "", "", "two\nlines"]),
        ("a.csv", "id,text\n1,\n\n,\n3,a,b\n4,c\n", ["", "", None, "c"]),
        ("a.jsonl", '{"id": 1}\n{"text": "a"}\n\noops\n{"text": null}\n', ["", "a", None, ""]),
    ],
)
def test_every_row_gives_one_text(write, name, content, expected):
    assert list(stream_texts(write(content, name))[1]) == expected


def test_a_row_of_data_is_not_mistaken_for_the_header(write):
    with pytest.raises(DataError, match="'q', 'kind'"):
        stream_texts(write("q,kind\nWho?,human\nWhy?,description\nWhere?,location\n"))


def test_an_unlabelled_file_may_name_its_only_column_anything(write):
    path = write("Verbatim\nlate, again\nthanks\n")
    assert list(read_texts(path, text_column="body")) == ["late, again", "thanks"]


def test_an_unreadable_unlabelled_row_is_an_error(write):
    with pytest.raises(DataError, match="line 2"):
        list(read_texts(write("id,text\n1,a,b\n")))


def test_the_example_is_clean():
    data = read_labelled(Path(__file__).parents[2] / "examples" / "tickets.csv")
    assert len(set(data.texts)) == len(data.texts) >= 400
    assert (len(set(data.labels)), data.n_skipped) == (6, 0)
