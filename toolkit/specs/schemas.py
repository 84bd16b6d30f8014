"""JSON Schema: vetting a spec's schema, and applying it. A `$ref` reaches only into its own schema."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker, SchemaError, validators
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from toolkit.specs.findings import nearest

MAX_VIOLATIONS = 10

_FORMATS = FormatChecker(["date", "email", "ipv4", "ipv6", "uuid"])
# Keywords that no validator handles by their own name.
_OTHER_KEYWORDS = {
    *("$schema", "$id", "id", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "$vocabulary", "$comment"),
    *("$defs", "definitions", "title", "description", "default", "examples", "example", "deprecated"),
    *("readOnly", "writeOnly", "then", "else", "minContains", "maxContains", "required"),
    *("exclusiveMinimum", "exclusiveMaximum", "contentEncoding", "contentMediaType", "contentSchema"),
}


def _dialect(schema: dict[str, Any]) -> Any:
    named = isinstance(schema.get("$schema"), str)
    return validators.validator_for(schema, Draft202012Validator) if named else Draft202012Validator


def _parts(resource: Resource[Any], resolver: Any) -> Iterator[tuple[dict[str, Any], Any]]:
    if isinstance(resource.contents, dict):
        resolver = resolver.in_subresource(resource)
        yield resource.contents, resolver
        for inner in resource.subresources():
            yield from _parts(inner, resolver)


def vet(schema: dict[str, Any]) -> list[str]:
    """Return what the schema asks for that will not be checked. Raises ValueError for a bad schema."""
    dialect = _dialect(schema)
    try:
        dialect.check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"at {error.json_path}, {error.message[:200]}") from None
    root = Resource.from_contents(schema, default_specification=DRAFT202012)
    keywords = {word.lower(): word for word in (*dialect.VALIDATORS, *_OTHER_KEYWORDS)}
    unchecked = []
    for part, resolver in _parts(root, Registry().resolver_with_root(root)):
        for key, value in part.items():
            if key in ("$ref", "$dynamicRef"):
                try:
                    resolver.lookup(value)
                except (Unresolvable, ValueError, AttributeError):
                    raise ValueError(
                        f"$ref '{value}' is not in this schema, and nothing is fetched"
                    ) from None
            elif key == "format" and value not in _FORMATS.checkers:
                unchecked.append(f"schema format '{value}'")
            elif keywords.get(key.lower()) != key and not key.startswith("x-"):
                if near := nearest(key, keywords, cutoff=0.75):
                    raise ValueError(f"unknown keyword '{key}'; did you mean '{keywords[near]}'?")
                unchecked.append(f"schema keyword '{key}'")
    return list(dict.fromkeys(unchecked))


def violations(schema: dict[str, Any], value: Any) -> Iterator[tuple[str, Any, Any]]:
    """Yield the path, the rule that was broken, and the value there."""
    validator = _dialect(schema)(schema, registry=Registry(), format_checker=_FORMATS)
    for error in islice(validator.iter_errors(value), MAX_VIOLATIONS):
        rule = {error.validator: error.validator_value} if error.validator else False
        yield error.json_path, rule, error.instance
