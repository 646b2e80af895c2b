# The image for the pipeline's tasks. Build it from the repository's root:
#   docker build -f kubeflow/Dockerfile -t REGISTRY/lgeseg:VERSION .
# Add `--target cpu` for an image without the CUDA libraries.

# TFX's wheels need glibc 2.39 or newer, and a `python3` that is 3.13 and has `venv`.
ARG BASE=python:3.13-slim-trixie
FROM ${BASE} AS libraries
ENV PATH=/opt/lgeseg/bin:$PATH UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1 UV_PYTHON=/opt/lgeseg
# Google's client libraries, which TFX and KFP load, otherwise probe a cloud metadata address.
ENV NO_GCE_CHECK=true
WORKDIR /home/lgeseg
COPY src/lgeseg/environment/*.lock /locks/
RUN python3 -m venv /opt/lgeseg \
    && /opt/lgeseg/bin/pip install --no-cache-dir --constraint /locks/pipeline.lock uv \
    && uv pip install --no-deps --requirements /locks/pipeline.lock \
    && useradd --uid 1000 --home-dir /home/lgeseg lgeseg \
    && chown lgeseg: /home/lgeseg

FROM libraries AS cpu
COPY . /src
RUN uv pip install --no-deps /src
USER 1000:1000

FROM libraries AS cuda
RUN uv pip install --no-deps --requirements /locks/cuda.lock
# TensorFlow 2.21 does not look in cuSOLVER's folder, and then finds no GPU. Some clusters, such as
# GKE, mount the driver under /usr/local/nvidia.
ENV LD_LIBRARY_PATH=/opt/lgeseg/lib/python3.13/site-packages/nvidia/cusolver/lib:/usr/local/nvidia/lib64
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
COPY . /src
RUN uv pip install --no-deps /src
USER 1000:1000
