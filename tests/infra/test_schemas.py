"""Every deployment file fits its schema, with unknown fields forbidden."""

import gzip
import json
import os
from functools import cache
from importlib.resources import files
from pathlib import Path

import jsonschema
import kubernetes_validate
import pytest
import yaml

from tests.infra.deployment import COMPOSE, OBJECTS, of_kind

KUBERNETES = "1.30"
CUSTOM = ("RayCluster", "RayJob", "SparkApplication")


def closed(schema):
    """A CRD's schema as the API server reads it: an object has only the fields that are listed."""
    if "items" in schema:
        closed(schema["items"])
    if "properties" in schema:
        schema.setdefault("additionalProperties", schema.get("x-kubernetes-preserve-unknown-fields", False))
        for field in schema["properties"].values():
            closed(field)
    return schema


@cache
def custom_schemas(kind):
    if not os.environ.get("GIANT_SHARED"):
        pytest.skip("set GIANT_SHARED to the folder that holds schemas/")
    file = Path(os.environ["GIANT_SHARED"], "schemas", f"{kind.lower()}s.crd.yaml.gz")
    spec = yaml.load(gzip.decompress(file.read_bytes()), getattr(yaml, "CSafeLoader", yaml.SafeLoader))[
        "spec"
    ]
    return {
        f"{spec['group']}/{each['name']}": closed(each["schema"]["openAPIV3Schema"])
        for each in spec["versions"]
    }


def validate(document):
    if "services" in document:
        schema = files("check_jsonschema") / "builtin_schemas/vendor/compose-spec.json"
        jsonschema.Draft202012Validator(json.loads(schema.read_bytes())).validate(document)
    elif document["kind"] in CUSTOM:
        jsonschema.Draft4Validator(custom_schemas(document["kind"])[document["apiVersion"]]).validate(
            document
        )
        # A CRD leaves its metadata to Kubernetes.
        validate({"apiVersion": "v1", "kind": "ConfigMap", "metadata": document["metadata"]})
    else:
        kubernetes_validate.validate(document, KUBERNETES, strict=True)


@pytest.mark.parametrize(
    "document",
    [pytest.param(COMPOSE, id="compose")]
    + [pytest.param(each, id=f"{each['kind']}-{each['metadata']['name']}") for each in OBJECTS],
)
def test_it_fits_its_schema(document):
    validate(document)


@pytest.mark.parametrize(
    ("kind", "path"),
    [
        (None, ["services", "mlflow"]),
        ("Role", ["rules", 0]),
        ("RayCluster", ["spec", "workerGroupSpecs", 0, "template", "spec", "containers", 0]),
        ("RayJob", ["spec"]),
        ("RayJob", ["metadata"]),
        ("SparkApplication", ["spec", "executor"]),
    ],
)
def test_an_unknown_field_fails(kind, path):
    place = document = json.loads(json.dumps(of_kind(kind)[0] if kind else COMPOSE))
    for step in path:
        place = place[step]
    place["mistyped"] = 1
    with pytest.raises(jsonschema.ValidationError, match="mistyped"):
        validate(document)
