import io

import duckdb
import pandas as pd
import pytest

from hetdb.publishing.export import write_rows


@pytest.mark.parametrize(
    ("file_format", "read_frame"), [("json", pd.read_json), ("parquet", pd.read_parquet)]
)
def test_duplicate_column_names_are_suffixed_and_keep_their_values(file_format, read_frame):
    stream = io.BytesIO()
    with duckdb.connect() as con:
        write_rows(con.sql("select 1 as a, 2 as a, 3 as a_1"), file_format, stream)
    assert read_frame(io.BytesIO(stream.getvalue())).to_dict("records") == [
        {"a": 1, "a_2": 2, "a_1": 3}
    ]
