# An MLflow server for Cloud Run, of the version that modelyard is tested with. Cloud Run does the signing in.
ARG BASE_IMAGE=python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS build
COPY constraints.txt ./
RUN python3 -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir --constraint constraints.txt mlflow psycopg2-binary google-cloud-storage

FROM ${BASE_IMAGE}
RUN useradd --create-home --uid 1000 mlflow
COPY --from=build /opt/venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH MLFLOW_DISABLE_TELEMETRY=true MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false
USER 1000
WORKDIR /home/mlflow
CMD ["mlflow", "server", "--host", "0.0.0.0", "--port", "8080", "--workers", "1", "--no-serve-artifacts", \
     "--allowed-hosts", "*.run.app,localhost:*"]
