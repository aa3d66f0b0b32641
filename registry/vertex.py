"""Vertex AI's service clients. Unlike the SDK's own classes, they never create a bucket or change IAM."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from modelyard.errors import service_failure
from modelyard.extras import require
from modelyard.locations import google_status
from modelyard.settings import CloudSettings
from modelyard.storage import digest

ENDPOINT = "MODELYARD_VERTEX_ENDPOINT"
"""The variable that names another address for the API. One in plain HTTP is a stand-in, and gets no credentials."""
LONGEST_SLUG = 36


def slug(name: str) -> str:
    """Cloud resources take only lower-case ASCII. A name that has to change gets a digest, so that it stays its own."""
    plain = re.sub("[^a-z0-9]+", "-", name.lower()).strip("-")[:LONGEST_SLUG].rstrip("-")
    return name if plain == name and re.match("[a-z].", name) else f"m-{plain}-{digest(name)[:6]}".replace("--", "-")


def credentials() -> Any:
    import google.auth
    from google.auth.credentials import AnonymousCredentials

    if os.environ.get(ENDPOINT, "").startswith("http://"):
        return AnonymousCredentials()
    return google.auth.default(["https://www.googleapis.com/auth/cloud-platform"])[0]


def is_passing(error: Exception) -> bool:
    import requests

    status = getattr(error, "code", None) or getattr(error, "status", None)
    return status in (429, 502, 503, 504) or isinstance(error, requests.ConnectionError | requests.Timeout)


def patient() -> Any:
    """Tries a call again for up to two minutes while the service is busy or out of reach."""
    from google.api_core.retry import Retry

    return Retry(is_passing, initial=0.5, maximum=15, timeout=120)


class Vertex:
    def __init__(self, cloud: CloudSettings) -> None:
        require("vertex")
        self.cloud, self.parent = cloud, f"projects/{cloud.project}/locations/{cloud.region}"
        self._clients: dict[str, Any] = {}

    def call(self, service: str, method: str, whole: Any = None, /, **request: Any) -> Any:
        """The reply or, for a long operation, its result."""
        from google.cloud import aiplatform_v1

        if service not in self._clients:
            address = os.environ.get(ENDPOINT) or f"{self.cloud.region}-aiplatform.googleapis.com"
            client = getattr(aiplatform_v1, f"{service}ServiceClient")
            self._clients[service] = client(
                credentials=credentials(), transport="rest", client_options={"api_endpoint": address}
            )
        reply = getattr(self._clients[service], method)(whole or request, retry=patient(), timeout=120)
        return patient()(reply.result)(timeout=2 * 3600) if hasattr(reply, "operation") else reply

    def found(self, service: str, method: str, name: str) -> Any:
        from google.api_core.exceptions import NotFound

        try:
            return self.call(service, method, name=name)
        except NotFound:
            return None

    def create(self, service: str, method: str, **request: Any) -> None:
        """For what has an id of our choosing: a try whose reply was lost may have made it already."""
        from google.api_core.exceptions import Conflict

        try:
            self.call(service, method, parent=self.parent, **request)
        except Conflict:
            return

    @contextmanager
    def explained(self) -> Iterator[None]:
        from google.api_core.exceptions import GoogleAPIError
        from google.auth.exceptions import GoogleAuthError
        from requests import RequestException

        try:
            yield
        except (GoogleAPIError, GoogleAuthError, RequestException) as error:
            fix = "Check the project, the region and your roles; `gcloud auth application-default login` signs in."
            raise service_failure(
                google_status(error), self.parent, f"Vertex AI failed ({str(error)[:400]}).", fix
            ) from error
