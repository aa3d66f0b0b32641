"""A table's rows as search queries."""

import re

from modelyard.components.multimodal import listing
from modelyard.components.multimodal.search import Example, Query, Searcher
from modelyard.errors import UserError, quoted
from modelyard.tables.columns import labels
from modelyard.tables.table import Table

QUERY_COLUMNS = ("text", "image", "item", "add", "remove")
MOST_CHANGES = 10


def read_queries(table: Table, searcher: Searcher, examples: dict[int, Example]) -> list[Query]:
    if not any(map(table.find, QUERY_COLUMNS)):
        raise UserError(table.source, "No column says what to search for.", f"Give any of {quoted(QUERY_COLUMNS)}.")
    text, add, remove = (listing.texts(table, [name]) for name in ("text", "add", "remove"))
    items = labels(table["item"]) if table.find("item") else [None] * len(table)
    queries = []
    for row, item in enumerate(items):
        query = Query(example=examples.get(row), add=_phrases(add[row]), remove=_phrases(remove[row]))
        if item:
            if item not in searcher.index.rows_by_key:
                raise table.cell_error("item", row, f"The index has no item {item[:60]!r}.", "Check the id.")
            query.left_out = searcher.index.rows_by_key[item]
            query.example = query.example or searcher.example_at(query.left_out)
        if query.example:
            query.add += _phrases(text[row])
        elif text[row] or query.add:
            query.text, query.add = " ".join(filter(None, [text[row], *query.add])), []
        else:
            raise table.cell_error("text", row, "The query is empty.", "Give a text, an image or an item.")
        queries.append(query)
    return queries


def _phrases(text: str) -> list[str]:
    return [phrase.strip() for phrase in re.split("[,、]", text) if phrase.strip()][:MOST_CHANGES]
