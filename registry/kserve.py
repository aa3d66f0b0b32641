"""A release as a KServe InferenceService."""

import yaml

from modelyard.registry.endpoints import PORT, Release
from modelyard.settings import CloudSettings, DeploySettings


def inference_service(release: Release, cloud: CloudSettings, settings: DeploySettings) -> str:
    container = {
        "name": "kserve-container",
        "image": release.image,
        "args": [*release.arguments, release.folder, "--host", "0.0.0.0", "--port", str(PORT)],
        "env": [
            {"name": name, "value": value}
            for name, value in (release.environment | {"KSERVE_NAME": settings.endpoint}).items()
        ],
        "ports": [{"containerPort": PORT, "protocol": "TCP"}],
        "readinessProbe": {"httpGet": {"path": "/health", "port": PORT}},
        "resources": {"requests": {"cpu": "1", "memory": "2Gi"}, "limits": {"cpu": "2", "memory": "6Gi"}},
    }
    predictor = {"minReplicas": settings.min_replicas, "maxReplicas": max(settings.min_replicas, settings.max_replicas)}
    optional = {"canaryTrafficPercent": settings.traffic % 100, "serviceAccountName": cloud.kubernetes_account}
    given = {key: value for key, value in optional.items() if value}
    service = {
        "apiVersion": "serving.kserve.io/v1beta1",
        "kind": "InferenceService",
        "metadata": {"name": settings.endpoint} | ({"namespace": cloud.namespace} if cloud.namespace else {}),
        "spec": {"predictor": {**predictor, **given, "containers": [container]}},
    }
    return yaml.safe_dump(service, sort_keys=False, allow_unicode=True)
