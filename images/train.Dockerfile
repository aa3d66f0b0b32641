# The image that runs a pipeline's steps. docs/cloud.md lists its variants.
ARG BASE_IMAGE=python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS build
ARG EXTRAS=vertex
ARG TORCH_INDEX=
ARG ENCODER=
ENV PIP_NO_CACHE_DIR=1 PATH=/opt/venv/bin:$PATH HF_HOME=/opt/encoders
WORKDIR /source
COPY constraints.txt ./
RUN python3 -m venv /opt/venv && mkdir /opt/encoders \
    && pip install --constraint constraints.txt ${TORCH_INDEX:+--extra-index-url "$TORCH_INDEX"} torch
COPY . .
RUN pip install --constraint constraints.txt ".[${EXTRAS}]" \
    && if [ -n "$ENCODER" ]; then hf download "$ENCODER" --include '*.json' --include '*.safetensors'; fi

FROM ${BASE_IMAGE}
# LightGBM needs OpenMP.
RUN apt-get update && apt-get install --yes --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 modelyard
COPY --from=build /opt/venv /opt/venv
COPY --from=build --chown=1000 /opt/encoders /opt/encoders
# With CI set, a step that is given no registry stops, rather than promote into an empty one that it then loses.
# A cluster mounts its GPU driver under /usr/local/nvidia.
ENV PATH=/opt/venv/bin:$PATH HF_HOME=/opt/encoders PYTHONUNBUFFERED=1 PYTHONUTF8=1 CI=true \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000
WORKDIR /home/modelyard
