import re
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[3] / "docs" / "findings.md").read_text(encoding="utf-8")
QUERIES = [
    query.strip()
    for block in re.findall(r"```sql\n(.*?)```", PAGE, re.DOTALL)
    for query in block.split(";")[:-1]
]


@pytest.mark.parametrize("query", QUERIES, ids=range(len(QUERIES)))
def test_each_documented_query_returns_rows(findings_con, query):
    assert findings_con.sql(query.replace("pSTAT3", "signal")).fetchall()
