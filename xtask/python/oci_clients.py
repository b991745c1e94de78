"""Oracle's SDK, connected to the emulator."""

# The SDK has no type hints, so its clients, models and responses are `Any`.
# ruff: noqa: ANN401

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import oci  # type: ignore[import-untyped]

ENDPOINT, FACTORY = os.environ["TALOS_CLOUD_OCI_ENDPOINT"], os.environ["TALOS_CLOUD_FACTORY_URL"]
assert {urlsplit(url).hostname for url in (ENDPOINT, FACTORY)} == {"127.0.0.1"}, "this script is only for the emulator"

CONFIG = oci.config.from_file(os.environ["CONFIG_FILE"])
TENANCY, COMPARTMENT = CONFIG["tenancy"], os.environ["COMPARTMENT"]


def connect(client: Any, service: str, region: str = CONFIG["region"], **options: Any) -> Any:
    options.setdefault("retry_strategy", oci.retry.NoneRetryStrategy())
    options.setdefault("config", CONFIG)
    return client(service_endpoint=ENDPOINT.format(service=service, region=region), **options)


core, iam, lb, store = oci.core.models, oci.identity.models, oci.network_load_balancer.models, oci.object_storage.models
net = connect(oci.core.VirtualNetworkClient, "iaas")
compute = connect(oci.core.ComputeClient, "iaas")
blocks = connect(oci.core.BlockstorageClient, "iaas")
work = connect(oci.work_requests.WorkRequestClient, "iaas")
nlb = connect(oci.network_load_balancer.NetworkLoadBalancerClient, "network-load-balancer-api")
objects = connect(oci.object_storage.ObjectStorageClient, "objectstorage")


@contextmanager
def existing(client: Any, kind: str, details: Any, changes: Any, state: str = "AVAILABLE") -> Iterator[Any]:
    """Creates, awaits, lists and updates a resource, and deletes it afterwards."""
    create, get, update, delete = (getattr(client, f"{verb}_{kind}") for verb in ("create", "get", "update", "delete"))
    created = create(details)
    resource = wait(client, get(created.data.id), state)
    listed = every(
        getattr(client, "list_policies" if kind == "policy" else f"list_{kind}s"), compartment_id=details.compartment_id
    )
    assert resource.id in [it.id for it in listed]
    tagged = changes(freeform_tags={"team": "web"})
    with refused(412, "NoEtagMatch"):
        update(resource.id, tagged, if_match=created.headers["etag"])
    assert update(resource.id, tagged, if_match=get(resource.id).headers["etag"]).data.freeform_tags == {"team": "web"}
    yield resource
    delete(resource.id)


def every(call: Any, *arguments: Any, **options: Any) -> Any:
    return oci.pagination.list_call_get_all_results(call, *arguments, **options).data


def wait(client: Any, response: Any, state: str) -> Any:
    return oci.wait_until(client, response, "lifecycle_state", state, max_wait_seconds=30).data


def done(response: Any) -> None:
    assert nlb.get_work_request(response.headers["opc-work-request-id"]).data.status == "SUCCEEDED"


@contextmanager
def refused(status: int, code: str) -> Iterator[None]:
    try:
        yield
    except oci.exceptions.ServiceError as error:
        assert (error.status, error.code) == (status, code) and error.request_id, error
    else:
        raise AssertionError(f"expected {code}")
