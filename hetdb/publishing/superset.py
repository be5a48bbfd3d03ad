"""Writes a dashboard of a published file, as a ZIP file that Apache Superset imports."""

import json
import uuid
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from hetdb.publishing.contents import list_relations
from hetdb.publishing.superset_charts import DATASETS, ROWS, SERIES_COLORS, Chart
from hetdb.store.output_files import replace_atomically
from hetdb.store.statements import Connection

type _Config = dict[str, Any]

_GRID_WIDTH = 12


def write_superset_dashboard(con: Connection, published_path: Path, output_path: Path) -> None:
    """Write the dashboard of `published_path`, which `con` has open, to `output_path`."""
    with (
        replace_atomically(output_path) as temporary_path,
        zipfile.ZipFile(temporary_path, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        for name, config in _DashboardBuilder(con, published_path.resolve()).build_files():
            # JSON is valid YAML.
            content = json.dumps({"version": "1.0.0"} | config, indent=2, ensure_ascii=False)
            archive.writestr(f"hetdb/{name}.yaml", content)


class _DashboardBuilder:
    """Builds Superset's import files. Charts of relations that are not published are omitted."""

    def __init__(self, con: Connection, path: Path) -> None:
        self._con, self._path = con, path
        self._comments = {
            relation.name: relation.columns
            for relation in list_relations(con)
            if relation.schema == "main"
        }
        self._datasets = {
            name: query for name, query in DATASETS.items() if query or name in self._comments
        }
        self._rows = [
            (height, charts)
            for height, charts in ROWS
            if all(chart.dataset in self._datasets for chart in charts)
        ]
        self._charts = [chart for _, charts in self._rows for chart in charts]

    def build_files(self) -> Iterator[tuple[str, _Config]]:
        """Yield the name and content of each file."""
        yield "metadata", {"type": "Dashboard"}
        yield "databases/screen", self._build_database()
        for name, query in self._datasets.items():
            yield f"datasets/screen/{name}", self._build_dataset(name, query)
        for index, chart in enumerate(self._charts):
            yield f"charts/chart_{index}", self._build_chart(chart)
        yield "dashboards/screen", self._build_dashboard()

    def _get_uuid(self, kind: str, name: str = "") -> str:
        """Return an ID that is stable, so that importing again adds no copies."""
        return str(uuid.uuid5(uuid.NAMESPACE_URL, f"{self._path.as_uri()}#{kind}/{name}"))

    def _build_database(self) -> _Config:
        return {
            "database_name": f"hetdb {self._path}",
            "sqlalchemy_uri": f"duckdb:///{self._path.as_posix()}?access_mode=read_only",
            "uuid": self._get_uuid("database"),
            "cache_timeout": -1,  # A cached result would hide a new verdict.
            # DuckDB's SQL can read any file of the server.
            "expose_in_sqllab": False,
            "allow_file_upload": False,
            "extra": {},
        }

    def _build_dataset(self, name: str, query: str | None) -> _Config:
        query = (query or f"select * from {name}").strip()
        relation = self._con.sql(query)
        return {
            # With SQLite as its metadata database, Superset needs names that no other screen has.
            "table_name": f"{name} ({self._path.stem} {self._get_uuid('database')[:8]})",
            "schema": "main",
            "sql": query,
            "uuid": self._get_uuid("dataset", name),
            "database_uuid": self._get_uuid("database"),
            "cache_timeout": -1,
            "metrics": [],
            "columns": [
                {
                    "column_name": column,
                    "type": str(column_type),
                    "is_dttm": str(column_type) == "TIMESTAMP",
                    "description": self._comments.get(name, {}).get(column),
                    "groupby": True,
                    "filterable": True,
                }
                for column, column_type in zip(relation.columns, relation.types, strict=True)
            ],
        }

    def _build_chart(self, chart: Chart) -> _Config:
        return {
            "slice_name": chart.title,
            "viz_type": chart.params["viz_type"],
            "params": chart.params,
            "uuid": self._get_uuid("chart", chart.title),
            "dataset_uuid": self._get_uuid("dataset", chart.dataset),
        }

    def _build_dashboard(self) -> _Config:
        row_ids = [f"ROW-{index}" for index in range(len(self._rows))]
        nodes = [
            _build_node("ROOT_ID", "ROOT", [], ["GRID_ID"]),
            _build_node("GRID_ID", "GRID", ["ROOT_ID"], row_ids),
        ]
        for row_id, (height, charts) in zip(row_ids, self._rows, strict=True):
            chart_nodes = [
                _build_node(
                    f"CHART-{self._charts.index(chart)}",
                    "CHART",
                    ["ROOT_ID", "GRID_ID", row_id],
                    [],
                    chartId=self._charts.index(chart),
                    uuid=self._get_uuid("chart", chart.title),
                    sliceName=chart.title,
                    width=_GRID_WIDTH // len(charts),
                    height=height,
                )
                for chart in charts
            ]
            children = [node["id"] for node in chart_nodes]
            style = {"background": "BACKGROUND_TRANSPARENT"}
            nodes += [
                _build_node(row_id, "ROW", ["ROOT_ID", "GRID_ID"], children, **style),
                *chart_nodes,
            ]
        return {
            "dashboard_title": f"Plate QC: {self._path.stem}",
            "uuid": self._get_uuid("dashboard"),
            "published": False,
            "position": {"DASHBOARD_VERSION_KEY": "v2"} | {node["id"]: node for node in nodes},
            "metadata": {
                "cross_filters_enabled": False,
                "label_colors": SERIES_COLORS,
                "native_filter_configuration": [
                    self._build_filter("readout", []),
                    self._build_filter("plate", ["readout"]),
                    self._build_filter("well", ["readout", "plate"], is_required=False),
                ],
            },
        }

    def _build_filter(
        self, column: str, parent_columns: Sequence[str], *, is_required: bool = True
    ) -> _Config:
        """Return a filter on `column`. A required one has exactly one value, at first the first."""
        return {
            "id": f"NATIVE_FILTER-{column}",
            "name": column.capitalize(),
            "type": "NATIVE_FILTER",
            "filterType": "filter_select",
            "targets": [
                {"datasetUuid": self._get_uuid("dataset", "plate_map"), "column": {"name": column}}
            ],
            "controlValues": {
                "multiSelect": not is_required,
                "enableEmptyFilter": is_required,
                "defaultToFirstItem": is_required,
                "searchAllOptions": True,
                "sortAscending": True,
            },
            "requiredFirst": is_required,
            "defaultDataMask": {"extraFormData": {}, "filterState": {}, "ownState": {}},
            "cascadeParentIds": [f"NATIVE_FILTER-{parent}" for parent in parent_columns],
            "scope": {
                "rootPath": ["ROOT_ID"],
                "excluded": [
                    index for index, chart in enumerate(self._charts) if column not in chart.filters
                ],
            },
        }


def _build_node(
    node_id: str, kind: str, parents: list[str], children: list[str], **meta: object
) -> _Config:
    return {"id": node_id, "type": kind, "parents": parents, "children": children, "meta": meta}
