"""A DuckDB client that does not import hetdb. Usage: python duckdb_client.py PATH read|write

It keeps the file open, and answers each line of JSON on standard input. A request is a list of
queries; or an object whose `query` it repeats until the file `until` exists, on one connection or,
with `reconnect`, on a new one each time.
"""

import json
import sys
from collections import Counter
from pathlib import Path

import duckdb


def open_connection():
    return duckdb.connect(sys.argv[1], read_only=sys.argv[2] == "read")


def run_query(con, query):
    try:
        return con.execute(query).fetchall()
    except duckdb.Error as error:
        return f"error: {error}"


def print_response(value):
    print(json.dumps(value, default=str), flush=True)


con = open_connection()
print_response(duckdb.__version__)
for request in map(json.loads, sys.stdin):
    if isinstance(request, list):
        print_response([run_query(con, query) for query in request])
        continue
    result_counts = Counter()
    while True:
        is_last = Path(request["until"]).exists()
        if request["reconnect"]:
            con.close()
            con = open_connection()
        result_counts[json.dumps(run_query(con, request["query"]))] += 1
        if result_counts.total() == 1:
            print_response("started")
        if is_last:
            break
    print_response(result_counts)
