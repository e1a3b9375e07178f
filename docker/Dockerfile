# From the repository's root: docker build --file docker/Dockerfile --target cpu|cuda .
# PyTorch's wheels bring their own CUDA libraries, and NVIDIA's container runtime adds the driver.

FROM python:3.11-slim-bookworm AS base
ENV PATH=/opt/keepsight/venv/bin:$PATH \
    KEEPSIGHT_MODELS=/opt/keepsight/models \
    NUMBA_CACHE_DIR=/home/keepsight/.cache/numba

FROM base AS build
# The package index to take PyTorch from, if not pip's usual one.
ARG TORCH_INDEX=""
WORKDIR /source
COPY . .
RUN sh docker/image/install.sh /opt/keepsight

FROM base AS server
RUN groupadd --gid 10001 keepsight && useradd --uid 10001 --gid 10001 --no-log-init --create-home keepsight
COPY --from=build /opt/keepsight /opt/keepsight
USER 10001:10001
WORKDIR /home/keepsight
RUN python /opt/keepsight/warm.py
# On these addresses the server refuses to start without a token or client certificates.
ENV KEEPSIGHT_LISTEN=0.0.0.0:50051 \
    KEEPSIGHT_HTTP=0.0.0.0:8050 \
    KEEPSIGHT_LOG_FORMAT=json
EXPOSE 50051 8050
HEALTHCHECK --interval=10s --timeout=5s --start-period=5m CMD ["python", "/opt/keepsight/healthcheck.py"]
ENTRYPOINT ["keepsight"]
CMD ["serve"]

FROM server AS cuda
ENV KEEPSIGHT_DEVICE=cuda \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility

FROM server AS cpu
ENV KEEPSIGHT_DEVICE=cpu
