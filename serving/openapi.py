"""The OpenAPI description of a server, with its model's own columns."""

from typing import Any

from modelyard.serving.follower import Served
from modelyard.serving.instances import predictions
from modelyard.tables.columns import DATES, NUMBERS

JSON_TYPES: dict[Any, list[str]] = {
    **{read_as: ["number"] for read_as in NUMBERS},
    "band": ["number", "string"],
    "boolean": ["boolean"],
    "choices": ["array", "string"],
    "nested": ["object", "array", "string"],
}
FORMATS: dict[Any, str] = {"image": "byte", **dict.fromkeys(DATES, "date-time")}
TEXT = {"type": "string"}
FAILURES = {
    "400": "A row or field is wrong; `error` names it.",
    "413": "The request is too large.",
    "503": "The server is overloaded.",
}


def _object(properties: dict[str, Any], required: list[str] | None = None) -> dict[str, Any]:
    return {"type": "object", "properties": properties, **({"required": required} if required else {})}


def _rows(schema: str) -> dict[str, Any]:
    return {"type": "array", "items": {"$ref": f"#/components/schemas/{schema}"}}


def _get(summary: str) -> dict[str, Any]:
    return {"get": {"summary": summary, "responses": {"200": {"description": summary}}}}


def _post(summary: str, request: dict[str, Any], example: dict[str, Any], answer: dict[str, Any]) -> dict[str, Any]:
    def content(properties: dict[str, Any], **more: Any) -> dict[str, Any]:
        return {"content": {"application/json": {"schema": _object(properties, list(properties)[:1]), **more}}}

    responses = {status: {"description": meaning, **content({"error": TEXT})} for status, meaning in FAILURES.items()}
    responses["200"] = {"description": summary, **content(answer | {"model_name": TEXT, "model_version": TEXT})}
    return {
        "post": {
            "summary": summary,
            "requestBody": {"required": True, **content(request, example=example)},
            "responses": responses,
        }
    }


def document(name: str, served: Served, searches: bool) -> dict[str, Any]:
    model, example = served.model, served.model.example_row()
    inputs: dict[str, Any] = {
        column: {"type": [*JSON_TYPES.get(read_as, ["string"]), "null"], "description": read_as}
        | ({"format": FORMATS[read_as]} if read_as in FORMATS else {})
        for column, read_as in model.column_types.items()
    }
    ids = (
        {model.job.id: {"type": ["string", "number"], "description": "id, given back as it came"}}
        if model.job.id
        else {}
    )
    [said] = predictions(model, [example])
    outputs = {
        column: {"type": ["number", "null"] if isinstance(value, float) else ["string", "number", "boolean", "null"]}
        for column, value in said.items()
    }
    schemas = {"Instance": _object(ids | inputs, list(inputs)), "Prediction": _object(ids | outputs)}
    predict = _post(
        "Predict rows.",
        {"instances": _rows("Instance"), "parameters": _object({})},
        {"instances": [example]},
        {"predictions": _rows("Prediction")},
    )
    paths = {"/predict": predict, f"/v1/models/{name}:predict": predict}
    if searches:
        query = dict.fromkeys(["text", "item", "add", "remove"], TEXT) | {"image": TEXT | {"format": "byte"}}
        numbers = {"query": {"type": "integer"}, "rank": {"type": "integer"}, "score": {"type": "number"}}
        schemas |= {"Query": _object(query), "Result": _object(numbers | {"id": {"type": ["string", "number"]}})}
        options = {
            "k": {"type": "integer"},
            "where": _object(dict.fromkeys(model.job.model_dump()["attributes"], TEXT)),
        }
        paths["/search"] = _post(
            "Search the catalog.",
            {"instances": _rows("Query"), **options},
            {"instances": [{"text": "red"}], "k": 3},
            {"results": _rows("Result")},
        )
    paths |= {"/health": _get("Ready, and which version."), "/metrics": _get("Prometheus metrics.")}
    return {
        "openapi": "3.1.0",
        "info": {"title": name, "version": served.version},
        "paths": paths,
        "components": {"schemas": schemas},
    }
