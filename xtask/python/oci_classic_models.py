"""Prints what Oracle's SDK knows of four operations on classic load balancers, in the form of oci/models.json.

Each operation is called on a client that only notes its request, so nothing is sent.
"""

# The SDK has no type hints.
# ruff: noqa: ANN401

import inspect
import json
import re
import sys
from typing import Any

import oci  # type: ignore[import-untyped]
from cryptography.hazmat.primitives.asymmetric import rsa

MODELS = oci.load_balancer.models
SCALARS = {"str": "string", "int": "integer", "bool": "boolean", "datetime": "date-time", "object": "any"}
CALLS: dict[str, dict[str, Any]] = {
    "create_load_balancer": {"create_load_balancer_details": MODELS.CreateLoadBalancerDetails()},
    "list_load_balancers": {"compartment_id": "id", "limit": 1, "page": "next"},
    "get_load_balancer": {"load_balancer_id": "id"},
    "delete_load_balancer": {"load_balancer_id": "id"},
}
models: dict[str, Any] = {}


def type_of(name: str) -> str:
    """Notes each model that it meets."""
    if inner := re.fullmatch(r"list\[(.*)\]", name):
        return f"list<{type_of(inner[1])}>"
    if inner := re.fullmatch(r"dict\(str, (.*)\)", name):
        return f"map<{type_of(inner[1])}>"
    if name in SCALARS:
        return SCALARS[name]
    key, model = f"load_balancer.{name}", getattr(MODELS, name)
    if key not in models:
        fields = models.setdefault(key, {"fields": {}})["fields"]
        for attribute, kind in model().swagger_types.items():
            is_required = "[Required]" in (getattr(model, attribute).__doc__ or "")
            fields[model().attribute_map[attribute]] = {"type": type_of(kind), "required": is_required}
    return key


def parameters(given: dict[str, Any]) -> dict[str, Any]:
    return {name: {"type": type_of(type(value).__name__), "required": value == "id"} for name, value in given.items()}


def operation(client: Any, name: str) -> dict[str, Any]:
    request = getattr(client, name)(**CALLS[name], retry_strategy=oci.retry.NoneRetryStrategy())
    headers = re.findall(r'"([a-z-]+)": kwargs\.get', inspect.getsource(getattr(client, name)))
    return {
        "method": request["method"],
        "path": client.base_client._base_path + request["resource_path"],
        "pathParams": parameters(request.get("path_params", {})),
        "query": parameters(request.get("query_params", {})),
        "headers": {header: {} for header in headers if "-" in header},
        "request": type_of(type(request["body"]).__name__) if "body" in request else None,
        "response": type_of(request["response_type"]) if "response_type" in request else None,
    }


def describe() -> None:
    signer = oci.auth.signers.SecurityTokenSigner("none", rsa.generate_private_key(65537, 2048))
    client = oci.load_balancer.LoadBalancerClient({"region": "eu-frankfurt-1"}, signer=signer)
    client.base_client.call_api = lambda **request: request
    operations = {f"load_balancer.{name}": operation(client, name) for name in CALLS}
    services = {"load_balancer": {"endpoint": client.base_client.endpoint}}
    print(json.dumps({"services": services, "operations": operations, "models": models}))


if __name__ == "__main__":
    globals()[sys.argv[1]]()
