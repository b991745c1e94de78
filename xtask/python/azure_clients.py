"""Microsoft's clients, logged in with a client secret, on a transport that can reach only the emulator."""

import os
from typing import Any
from urllib.parse import urlsplit

import requests
from azure.core.pipeline import PipelineRequest
from azure.core.pipeline.policies import HeadersPolicy
from azure.core.pipeline.transport import RequestsTransport
from azure.identity import ClientSecretCredential
from azure.mgmt.authorization.v2022_04_01 import AuthorizationManagementClient
from azure.mgmt.compute.v2021_07_01 import ComputeManagementClient as SkuClient
from azure.mgmt.compute.v2023_07_03 import ComputeManagementClient as GalleryClient
from azure.mgmt.compute.v2024_03_02 import ComputeManagementClient as DiskClient
from azure.mgmt.compute.v2024_07_01 import ComputeManagementClient
from azure.mgmt.msi.v2023_01_31 import ManagedServiceIdentityClient
from azure.mgmt.network import NetworkManagementClient
from azure.mgmt.resource.resources.v2022_09_01 import ResourceManagementClient
from azure.mgmt.resource.subscriptions.v2022_12_01 import SubscriptionClient
from requests.adapters import HTTPAdapter

ENDPOINT = os.environ["AZURE_RESOURCE_MANAGER_ENDPOINT"].rstrip("/")
SUBSCRIPTION, TENANT = os.environ["AZURE_SUBSCRIPTION_ID"], os.environ["AZURE_TENANT_ID"]


class Loopback(HTTPAdapter):
    """The login library takes only HTTPS addresses, and the emulator speaks plain HTTP."""

    def send(self, request: requests.PreparedRequest, *arguments: Any, **options: Any) -> requests.Response:  # noqa: ANN401
        url = urlsplit(str(request.url))
        assert url.hostname == "127.0.0.1", "this script is only for the emulator"
        request.url = url._replace(scheme="http").geturl()
        response = super().send(request, *arguments, **options)
        if url.path.endswith("/openid-configuration"):
            response._content = response.content.replace(b"http://", b"https://")
        return response


class AllowHttp(HeadersPolicy):
    """It takes the place of a policy that runs before the token is added."""

    def on_request(self, request: PipelineRequest[Any]) -> None:
        request.context["enforce_https"] = False
        super().on_request(request)


session = requests.Session()
session.trust_env = False
for scheme in ("http://", "https://"):
    session.mount(scheme, Loopback())
transport = RequestsTransport(session=session, session_owner=False)


def login(secret: str = os.environ["AZURE_CLIENT_SECRET"]) -> ClientSecretCredential:
    authority = "https://" + urlsplit(os.environ["AZURE_AUTHORITY_HOST"]).netloc
    client = os.environ["AZURE_CLIENT_ID"]
    return ClientSecretCredential(
        TENANT, client, secret, authority=authority, disable_instance_discovery=True, transport=transport
    )


OPTIONS: dict[str, Any] = {
    "base_url": ENDPOINT,
    "credential_scopes": [f"{ENDPOINT}/.default"],
    "transport": transport,
    "headers_policy": AllowHttp(),
    "polling_interval": 0.01,
    "retry_total": 0,
}

credential = login()
subscriptions = SubscriptionClient(credential, **OPTIONS)
resources = ResourceManagementClient(credential, SUBSCRIPTION, **OPTIONS)
network = NetworkManagementClient(credential, SUBSCRIPTION, **OPTIONS)
compute = ComputeManagementClient(credential, SUBSCRIPTION, **OPTIONS)
disks = DiskClient(credential, SUBSCRIPTION, **OPTIONS).disks
gallery = GalleryClient(credential, SUBSCRIPTION, **OPTIONS)
skus = SkuClient(credential, SUBSCRIPTION, **OPTIONS).resource_skus
identities = ManagedServiceIdentityClient(credential, SUBSCRIPTION, **OPTIONS).user_assigned_identities
authorization = AuthorizationManagementClient(credential, SUBSCRIPTION, **OPTIONS)
