"""Sign MLflow's requests to a server behind Cloud Run. An ID token lasts an hour, so it is renewed as it runs out."""

import os
import threading
from typing import Any
from urllib.parse import urlsplit

from modelyard.errors import service_failure
from modelyard.locations import google_status

NAME = "cloud_run"
AUDIENCE, ACCOUNT = "MODELYARD_MLFLOW_AUDIENCE", "MODELYARD_SERVICE_ACCOUNT"


class CloudRunAuth:
    """MLflow finds this by the entry point in setup.cfg, and uses it when MLFLOW_TRACKING_AUTH names it."""

    def __init__(self) -> None:
        self._credentials: dict[str, Any] = {}
        self._renewing = threading.Lock()

    def get_name(self) -> str:
        return NAME

    def get_auth(self) -> Any:
        return self._signed

    def _signed(self, request: Any) -> Any:
        from google.auth.exceptions import GoogleAuthError
        from google.auth.transport.requests import Request

        audience = os.environ.get(AUDIENCE) or "{0.scheme}://{0.netloc}".format(urlsplit(request.url))
        try:
            with self._renewing:
                if audience not in self._credentials:
                    self._credentials[audience] = identity(audience)
                credentials = self._credentials[audience]
                if not credentials.valid:
                    credentials.refresh(Request())
        except GoogleAuthError as error:
            fix = "Set MODELYARD_SERVICE_ACCOUNT to an account that you may act as, or use `gcloud run services proxy`."
            cause = f"No ID token could be had ({str(error)[:200]})."
            raise service_failure(google_status(error), audience, cause, fix) from error
        request.headers["Authorization"] = f"Bearer {credentials.token}"
        return request


def identity(audience: str) -> Any:
    """A person or a CI runner acts as the job's service account. A step already is that account."""
    import google.auth
    from google.auth import impersonated_credentials
    from google.oauth2 import id_token

    if not (account := os.environ.get(ACCOUNT)):
        return id_token.fetch_id_token_credentials(audience)
    scopes = ["https://www.googleapis.com/auth/cloud-platform"]
    acting = impersonated_credentials.Credentials(google.auth.default(scopes)[0], account, scopes)
    return impersonated_credentials.IDTokenCredentials(acting, audience, include_email=True)
