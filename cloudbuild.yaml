# Test, build and push the images, publish the pipelines, and optionally run a job. docs/cloud.md has the set-up.
#   gcloud builds submit --region REGION --substitutions _BUCKET=my-bucket,_MLFLOW_TRACKING_URI=https://...
substitutions:
  _REGION: asia-northeast1
  _REPOSITORY: ${_REGION}-docker.pkg.dev/${PROJECT_ID}/modelyard
  _SERVICE_ACCOUNT: modelyard@${PROJECT_ID}.iam.gserviceaccount.com
  _BUCKET: ""
  _MLFLOW_TRACKING_URI: ""
  _BASE_IMAGE: python:3.11-slim-bookworm
  _TORCH_CPU_INDEX: ""
  _ENCODER: google/siglip2-base-patch16-224
  _JOB: ""

options:
  dynamicSubstitutions: true
  logging: CLOUD_LOGGING_ONLY
  machineType: E2_HIGHCPU_8
  diskSizeGb: 200
timeout: 14400s

steps:
  - id: check settings
    name: python:3.11-bookworm
    env: ["BUCKET=${_BUCKET}", "REGISTRY=${_MLFLOW_TRACKING_URI}"]
    script: |
      #!/usr/bin/env bash
      : "${BUCKET:?Set _BUCKET.}" "${REGISTRY:?Set _MLFLOW_TRACKING_URI to a lasting MLflow server.}"

  - id: lint and test
    name: python:3.11-bookworm
    script: bash .ci/run

  # The tag is the build's id, since a manual build has no commit.
  - id: build and push
    name: gcr.io/cloud-builders/docker
    env:
      - REPOSITORY=${_REPOSITORY}
      - TAG=${BUILD_ID}
      - BASE_IMAGE=${_BASE_IMAGE}
      - CPU_INDEX=${_TORCH_CPU_INDEX}
      - ENCODER=${_ENCODER}
    script: |
      #!/usr/bin/env bash
      set -euo pipefail
      mkdir -p .digests
      publish() {
        local name=$1 file=$2 image="$REPOSITORY/$1:$TAG"
        docker build --file "images/$file.Dockerfile" --tag "$image" --build-arg BASE_IMAGE "${@:3}" .
        docker push "$image"
        docker inspect --format '{{index .RepoDigests 0}}' "$image" > ".digests/$name"
      }
      publish train train --build-arg "TORCH_INDEX=$CPU_INDEX"
      publish train-catalog train --build-arg "TORCH_INDEX=$CPU_INDEX" --build-arg EXTRAS=all --build-arg ENCODER
      publish train-catalog-gpu train --build-arg EXTRAS=all --build-arg ENCODER
      publish serving serving
      publish serving-catalog serving --build-arg "TORCH_INDEX=$CPU_INDEX" --build-arg VARIANT=serving-catalog --build-arg ENCODER

  - id: publish the pipelines and run the job
    name: python:3.11-bookworm
    env:
      - CI=true
      - TAG=${BUILD_ID}
      - JOB=${_JOB}
      - MLFLOW_TRACKING_URI=${_MLFLOW_TRACKING_URI}
      - MODELYARD_PROJECT=${PROJECT_ID}
      - MODELYARD_REGION=${_REGION}
      - MODELYARD_BUCKET=${_BUCKET}
      - MODELYARD_SERVICE_ACCOUNT=${_SERVICE_ACCOUNT}
    script: |
      #!/usr/bin/env bash
      set -euo pipefail
      .venv/bin/modelyard compile --image "$(<.digests/train)" --catalog-image "$(<.digests/train-catalog)" \
        --output "gs://${MODELYARD_BUCKET#gs://}/modelyard/compiled/$TAG"
      tail .digests/*
      [ -n "$JOB" ] || exit 0
      variant=$(.venv/bin/python -c 'import sys; from modelyard.job_file import load_job
      print("-catalog" * (load_job(sys.argv[1]).kind == "catalog"))' "$JOB")
      MODELYARD_IMAGE=$(<".digests/train$variant") MODELYARD_SERVING_IMAGE=$(<".digests/serving$variant") \
        .venv/bin/modelyard run "$JOB" --on vertex --json
