# The image for the pipeline's tasks. Build it from the repository's root:
#   docker build -f kubeflow/Dockerfile -t REGISTRY/lgeseg:0.1.0 .
# Add `--target cpu` for an image without the CUDA libraries.

# Debian 13 has the glibc that TFX's wheels need.
FROM python:3.11.13-slim-trixie AS base
WORKDIR /src
COPY . .
ENV PATH=/opt/lgeseg/bin:$PATH
RUN python -m venv /opt/lgeseg \
    && /opt/lgeseg/bin/pip install --no-cache-dir --constraint app/requirements.lock . \
    && lgeseg setup \
    && useradd --uid 1000 --create-home lgeseg
WORKDIR /home/lgeseg

FROM base AS cpu
USER 1000:1000

FROM base AS cuda
RUN pip install --no-cache-dir --constraint /src/app/requirements.lock "tensorflow[and-cuda]==2.21.0"
USER 1000:1000
