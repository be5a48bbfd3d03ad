"""Writes Data Docs, Great Expectations' HTML pages, in which the screen's values stay text."""

import html
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import great_expectations as gx
from great_expectations.render.view import DefaultJinjaPageView


class EscapedPageView(DefaultJinjaPageView):
    """Renders results whose values are already escaped, without escaping any of them again."""

    @staticmethod
    def _escape_template_param_value(value: Any) -> Any:
        return html.escape(html.unescape(value)) if isinstance(value, str) else value


def write_data_docs(
    context: Any,
    validations: Iterable[tuple[gx.ExpectationSuite, Any, dict[str, Any]]],
    output_directory: Path,
) -> None:
    """Run each suite on its data asset with its result format, and render the results."""
    run_id = gx.RunIdentifier()
    for suite, asset, result_format in validations:
        batch_definition = asset.add_batch_definition_whole_table(suite.name)
        definition = gx.ValidationDefinition(
            name=suite.name, data=batch_definition, suite=context.suites.add(suite)
        )
        context.validation_definitions.add(definition).run(
            result_format=result_format, run_id=run_id
        )
    # Great Expectations writes the values of failing rows into its tables as markup.
    store = context.validation_results_store
    for key in store.list_keys():
        suite_result = store.get(key)
        for result in suite_result.results:
            result.result = _escape_strings(result.result)
        store.set(key, suite_result)
    view = {"module_name": __name__, "class_name": EscapedPageView.__name__}
    site = {
        "class_name": "SiteBuilder",
        "show_how_to_buttons": False,
        "site_index_builder": {"class_name": "DefaultSiteIndexBuilder"},
        "site_section_builders": {"validations": {"view": view}},
        "store_backend": {
            "class_name": "TupleFilesystemStoreBackend",
            "base_directory": str(output_directory.absolute()),
        },
    }
    context.add_data_docs_site("hetdb", site)
    context.build_data_docs(site_names=["hetdb"])


def _escape_strings(value: Any) -> Any:
    if isinstance(value, dict):
        return {_escape_strings(key): _escape_strings(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_escape_strings, value))
    return html.escape(value) if isinstance(value, str) else value
