#!/usr/bin/env bash
# Installs nvcc $CUDA_VERSION, the runtime and CUB in a manylinux container.
set -euo pipefail

platform=$(uname -m | sed s/aarch64/sbsa/)
dnf config-manager --add-repo \
  "https://developer.download.nvidia.com/compute/cuda/repos/rhel8/$platform/cuda-rhel8.repo"
dnf install -y cuda-{nvcc,cudart-devel,cccl}-"${CUDA_VERSION/./-}"
