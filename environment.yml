# Everything that builds, tests and lints stfd. `./dev` installs it on first use.
name: stfd
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Build
  - bazel=7.7.1
  - openjdk=21
  - gxx_linux-64=14
  - sysroot_linux-64=2.28
  - pkg-config=0.29.2
  - zlib=1.3
  - patchelf=0.17
  - python=3.12
  # Libraries
  - libgrpc=1.78.1
  - libprotobuf=6.33.5
  - spdlog=1.17
  - gtest=1.18
  - cli11=2.7
  - nlohmann_json=3.12
  - xxhash=0.8.3
  # CUDA
  - cuda-version=13.0
  - cuda-nvcc=13.0
  - cuda-nvrtc-dev=13.0
  - cuda-cudart-dev=13.0
  - cuda-driver-dev=13.0
  - cuda-nvtx-dev=13.0
  - cccl=3.2.0
  # Lint
  - clang=22.1.0
  - clang-tools=22.1.0
  - buildifier=8.5.1
  - buf=1.66
  - ruff=0.16
  - mypy=1.20
