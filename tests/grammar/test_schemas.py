"""Constraints against independent judges: jsonschema, re, decimal and pydantic."""

import datetime
import enum
import ipaddress
import itertools
import json
import random
import re
import subprocess
import uuid
from decimal import Decimal
from typing import Annotated, Literal

import jsonschema
import pydantic
import pytest
from pydantic import BaseModel, Field

INTEGER = {"type": "integer"}
STRING = {"type": "string"}


@pytest.fixture(scope="module", params=["bytes", "sentencepiece"])
def ask(request, troupe):
    command = [troupe.path.with_name("schema_driver"), request.param]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as driver:

        def ask(schema, walks=0, texts=()):
            line = json.dumps({"schema": schema, "walks": walks, "texts": list(texts)})
            driver.stdin.write(line.encode() + b"\n")
            driver.stdin.flush()
            return json.loads(driver.stdout.readline())

        yield ask


def answers(ask, schema, walks=40):
    result = ask(schema, walks)
    assert "error" not in result, result["error"]
    assert len(result["answers"]) > walks // 2
    return result["answers"]


def record(required=None, **properties):
    names = list(properties) if required is None else required
    return {"type": "object", "properties": properties, "required": names}


class Colour(enum.Enum):
    RED = "red"
    GREEN = "grün"


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = Field(ge=1, le=9)


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"
    weight: float = Field(gt=0, lt=100)


class Owner(BaseModel):
    name: str = Field(min_length=2, max_length=5, description="A name.")
    code: str = Field(pattern=r"^[A-Z]{2}-\d+$")
    pets: list[Annotated[Cat | Dog, Field(discriminator="kind")]] = Field(max_length=3)
    colour: Colour | None = None
    place: tuple[float, bool]
    scores: dict[Colour, int]
    price: Decimal = Decimal(0)
    friend: "Owner | None" = None


def test_pydantic_reads_every_answer(ask):
    schema = Owner.model_json_schema()
    schema["$defs"]["Owner"]["properties"]["price"]["anyOf"].pop()
    for text in answers(ask, schema, 100):
        Owner.model_validate_json(text)
    for text in answers(ask, Owner.model_json_schema(), 100):
        jsonschema.validate(json.loads(text), Owner.model_json_schema())


@pytest.mark.parametrize(
    "kind",
    [
        datetime.date,
        datetime.datetime,
        datetime.time,
        uuid.UUID,
        pydantic.UUID4,
        ipaddress.IPv4Address,
        ipaddress.IPv6Address,
    ],
)
def test_pydantic_reads_formats(ask, kind):
    adapter = pydantic.TypeAdapter(kind)
    for text in answers(ask, adapter.json_schema(), 200):
        adapter.validate_json(text)


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("date", ["2024-02-29", "2000-02-29"], ["1900-02-29", "2023-04-31", "2023-1-01"]),
        ("date-time", ["2024-12-31T23:59:59.5+01:00"], ["2024-12-31T24:00:00Z", "2024-12-31"]),
        ("duration", ["P1Y2M3DT4H5M6S", "PT30M", "P2W"], ["P", "PT", "P1S"]),
        ("email", ["a.b+c@mail.example.org"], ["a..b@example.org", "a@b", "@example.org"]),
        ("hostname", ["a-1.example.org"], ["-a.org", "a..b"]),
        ("ipv6", ["::", "fe80::1", "1:2:3:4:5:6:7:8"], ["1::2::3", "1:2:3"]),
        ("uri", ["https://example.org:80/a%20b?c=d#e", "urn:isbn:1"], ["a b", "/a", "h://a/%g"]),
    ],
)
def test_formats(ask, name, good, bad):
    result = ask({"type": "string", "format": name}, texts=map(json.dumps, good + bad))
    assert result["accepted"] == [True] * len(good) + [False] * len(bad)


PATTERNS = [
    "ab",
    "^a|b$",
    "^(a|ab)*c?$",
    r"^[^a\d]{2,3}$",
    r"^\w+\.\s?$",
    r'^["\\\n]+é$',
    r"^(?:a{2}){1,}?(?P<x>b|)$",
    r"^[\x61-\u00e9😀-]{2}$",
    r"^(?!\.)(?!.*\.\.)(?=.*1)[a.1]*$",
    r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$",
    "^a{b$",
    "^(a*)*$",
]


@pytest.mark.parametrize("pattern", PATTERNS)
def test_patterns_agree_with_re(ask, pattern):
    alphabet = 'abc1. -"é😀{'
    texts = ["".join(text) for n in range(4) for text in itertools.product(alphabet, repeat=n)]
    schema = {"type": "string", "pattern": pattern}
    result = ask(schema, texts=[json.dumps(text, ensure_ascii=False) for text in texts])
    assert result["accepted"] == [bool(re.search(pattern, text, re.ASCII)) for text in texts]


def test_numbers_agree_with_decimal(ask):
    rng = random.Random(1)

    def number():
        return Decimal(rng.randint(-1200, 1200)) / rng.choice([1, 1, 10, 100, 1000, 100_000])

    for _ in range(60):
        low, high = sorted([number(), number()])
        divisor = Decimal(rng.choice(["0", "0", "3", "0.25", "0.01", "10", "60"]))
        is_open = rng.random() < 0.5
        names = ("exclusiveMinimum", "exclusiveMaximum") if is_open else ("minimum", "maximum")
        schema = {"type": "number", names[0]: float(low), names[1]: float(high)}
        if divisor:
            schema["multipleOf"] = float(divisor)

        def is_valid(value, low=low, high=high, divisor=divisor, is_open=is_open):
            inside = low < value < high if is_open else low <= value <= high
            return inside and (not divisor or value % divisor == 0)

        values = [low, high, Decimal(0), *(number() for _ in range(100))]
        result = ask(schema, 10, [f"{value:f}" for value in values])
        assert result.get("accepted", [False] * len(values)) == list(map(is_valid, values)), schema
        assert all(is_valid(Decimal(text)) for text in result.get("answers", [])), schema


SCHEMAS = [
    True,
    {"type": ["string", "null"], "enum": ["a", None, 1], "x-note": 1},
    {"enum": [1, 12, 1.5, -3, "ab", "abc", [1, {"a": None}]], "maximum": 5, "maxLength": 2},
    {"type": "string", "pattern": "^(ab|東)+(😀ccc)?$", "minLength": 5, "maxLength": 6},
    {"type": "string", "minLength": 40, "maxLength": 70},
    {"type": "number", "exclusiveMinimum": 0.9999999, "exclusiveMaximum": 1},
    {"type": "number", "minimum": 1e-30, "maximum": 2e-30},
    {"type": "integer", "minimum": 1e23, "maximum": 1.7976931348623157e308},
    {"type": "integer", "minimum": -9007199254740991, "maximum": 2**63, "multipleOf": 1000},
    {"type": "integer", "minimum": 1, "multipleOf": 3600},
    {"type": "array", "prefixItems": [INTEGER, STRING], "items": False, "minItems": 1},
    {"type": "object", "patternProperties": {"^x": INTEGER}, "additionalProperties": False},
    {**record(["b"], a=INTEGER, b=STRING), "additionalProperties": {"type": "null"}},
    {**record([], a=INTEGER, b=INTEGER, c=INTEGER), "minProperties": 2, "maxProperties": 2},
    {"propertyNames": {"pattern": "^a", "maxLength": 2}, "required": ["ab"]},
    {"allOf": [record(a=INTEGER), record(a={"minimum": 5}, b=STRING)]},
    {**record([], a=INTEGER, b=STRING), "anyOf": [{"required": ["a"]}, {"required": ["b"]}]},
    {"oneOf": [record(k={"const": 1}), record(k={"enum": [2, 3]}), STRING, {"not": {}}]},
    {"anyOf": [INTEGER, {"type": "array", "items": {"$ref": "#"}, "maxItems": 2}]},
    {"$ref": "#/$defs/a~1b%20c", "$defs": {"a/b c": record([], x={"$ref": "#"}, y=False)}},
    record(**{'a"\n': INTEGER, "": STRING, "é": {"const": {"b": 1, "a": [2]}}}),
]


@pytest.mark.parametrize("schema", SCHEMAS, ids=range(len(SCHEMAS)))
def test_answers_are_valid_and_accepted_in_any_cut(ask, schema):
    texts = answers(ask, schema)
    for text in texts:
        jsonschema.validate(json.loads(text), schema)
    assert all(ask(schema, texts=texts)["accepted"])


def random_schema(rng, depth):
    def some(**keywords):
        return {name: value for name, value in keywords.items() if rng.random() < 0.4}

    def child():
        return random_schema(rng, depth - 1)

    low, high = rng.randint(0, 2), rng.randint(1, 4)
    match rng.randrange(10 if depth else 5):
        case 0:
            return {**STRING, **some(minLength=low, maxLength=high, pattern="^(ab)*$")}
        case 1:
            bounds = some(minimum=low - 1, exclusiveMaximum=high, multipleOf=2)
            return {"type": rng.choice(["integer", "number"]), **bounds}
        case 2:
            return {"enum": rng.sample([None, True, 0, 2, 2.5, "", "ab", "abc"], 3)}
        case 3:
            return {"type": rng.sample(["null", "boolean", "string", "integer"], 2)}
        case 4:
            return rng.choice([True, False, {"type": "array", "items": {"$ref": "#"}}])
        case 5:
            parts = some(items=child(), prefixItems=[child()], minItems=low, maxItems=high)
            return {"type": "array", **parts}
        case 6 | 7:
            extras = some(additionalProperties=child(), minProperties=low, maxProperties=high)
            return {**record(rng.sample("abc", low), **some(a=child(), b=child())), **extras}
        case _:
            return {rng.choice(["anyOf", "allOf", "oneOf"]): [child(), child()]}


def random_value(rng, depth):
    if depth and rng.random() < 0.3:
        return [random_value(rng, depth - 1) for _ in range(rng.randrange(4))]
    return rng.choice([None, False, -1, 0, 2, 3, 2.5, "", "ab", "abab", "é\n😀"])


def test_random_schemas(ask):
    rng = random.Random(2)
    checked = 0
    for _ in range(400):
        schema = random_schema(rng, 3)
        validator = jsonschema.Draft202012Validator(schema)
        values = [random_value(rng, 2) for _ in range(20)]
        texts = [json.dumps(v, ensure_ascii=False, indent=rng.choice([None, 2])) for v in values]
        result = ask(schema, 8, texts)
        if re.search("oneOf|minProperties", result.get("error", "")):
            continue
        assert "accepts no value" in result.get("error", "accepts no value"), schema
        valid = list(map(validator.is_valid, values))
        assert result.get("accepted", [False] * len(values)) == valid, (schema, texts)
        for text in result.get("answers", []):
            assert validator.is_valid(json.loads(text)), (schema, text)
            checked += 1
    assert checked > 1500
