# What Lockstep needs from conda-forge, for a machine on which you are not root. See Documentation/Platforms.md.
name: lockstep
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Tools
  - binutils
  - ccache
  - cmake >=3.25
  - cxx-compiler
  - ninja
  - pkg-config
  - python >=3.11
  # Required libraries
  - cli11
  - fast_float
  - fmt
  - libboost-devel
  - libhwy
  - libprotobuf
  - mpich
  - onednn * omp_*
  - openblas
  - xxhash
  # Images
  - libexif
  - libjpeg-turbo
  - libpng
  - libzip
  - pugixml
  - zlib
  # ONNX and gRPC. conda-forge has no Gloo.
  - libgrpc
  - libonnx
  - openssl
