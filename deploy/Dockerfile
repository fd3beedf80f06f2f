# From the top of a checkout:
#   docker build -f deploy/Dockerfile --build-arg COMMIT=$(git rev-parse --short=12 HEAD) -t REGISTRY/syrinx:TAG .
# Add `--build-arg LIBTORCH_FOR=cuda` for an image that also trains on NVIDIA GPUs.

FROM rust:1.95-slim-bookworm AS tools
RUN apt-get update \
    && apt-get install -y --no-install-recommends g++ python3-pip \
    && rm -rf /var/lib/apt/lists/*

# A stage of its own, so that editing the source does not fetch it again.
FROM tools AS libtorch
ARG LIBTORCH_FOR=cpu
COPY torch/libtorch.sh /libtorch.sh
RUN folder=$(/libtorch.sh "$LIBTORCH_FOR") && mv "$(dirname "$folder")" /opt/libtorch

FROM libtorch AS build
WORKDIR /source
COPY . .
ARG COMMIT=
RUN LIBTORCH=/opt/libtorch/torch SYRINX_COMMIT=$COMMIT ./do install /programs

# The wheels bring CUDA's libraries, and NVIDIA's container runtime the driver and nvidia-smi, so no CUDA base is needed.
FROM debian:bookworm-slim
# Inputs are mounted at the paths that they have on the user's machine, which may lie under /root.
RUN useradd --uid 65532 --no-create-home --home-dir /tmp syrinx && chmod 755 /root
COPY --from=libtorch /opt/libtorch /opt/libtorch
COPY --from=build /programs /usr/local/bin
# GKE mounts the driver under /usr/local/nvidia.
ENV LIBTORCH=/opt/libtorch/torch \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    PATH=/usr/local/nvidia/bin:$PATH \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64
USER 65532:65532
WORKDIR /tmp
ENTRYPOINT ["syrinx"]
