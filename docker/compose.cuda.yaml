# Give this as a second --file, after compose.yaml or compose.cluster.yaml, to run on NVIDIA GPUs.
services:
  keepsight:
    image: keepsight:cuda
    build:
      target: cuda
      args:
        TORCH_INDEX: ${CUDA_TORCH_INDEX:-}
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}
