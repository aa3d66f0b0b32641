# The image behind an endpoint. By default it serves quantity, AutoML and linker models, and holds neither torch nor
# TensorFlow. docs/cloud.md lists its variants.
ARG BASE_IMAGE=python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS build
ARG VARIANT=serving
ARG TORCH_INDEX=
ARG ENCODER=
ENV PIP_NO_CACHE_DIR=1 PATH=/opt/venv/bin:$PATH HF_HOME=/opt/encoders
WORKDIR /source
COPY constraints.txt images/${VARIANT}.lock ./
RUN python3 -m venv /opt/venv && mkdir /opt/encoders && pip install --no-deps --requirement "${VARIANT}.lock" \
    && if [ "$VARIANT" = serving-catalog ]; then \
        pip install --constraint constraints.txt ${TORCH_INDEX:+--extra-index-url "$TORCH_INDEX"} torch; fi \
    && if [ -n "$ENCODER" ]; then hf download "$ENCODER" --include '*.json' --include '*.safetensors'; fi
COPY . .
RUN pip install --no-deps .

FROM ${BASE_IMAGE}
RUN useradd --create-home --uid 1000 modelyard
COPY --from=build /opt/venv /opt/venv
COPY --from=build --chown=1000 /opt/encoders /opt/encoders
ENV PATH=/opt/venv/bin:$PATH HF_HOME=/opt/encoders PYTHONUNBUFFERED=1 PYTHONUTF8=1
USER 1000
WORKDIR /home/modelyard
EXPOSE 8080
ENTRYPOINT ["modelyard"]
CMD ["serve"]
