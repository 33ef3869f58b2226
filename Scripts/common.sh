# Shared by the scripts: installing packages, and building. It moves to the root of the checkout.
# shellcheck shell=bash

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

# shellcheck disable=SC2034  # The scripts that source this use it.
build_packages=(
    ccache cmake g++ ninja-build pkg-config protobuf-compiler python3
    libboost-context-dev libboost-dev libboost-test-dev libcli11-dev libdnnl-dev libexif-dev libfast-float-dev
    libfmt-dev libgloo-dev libhwy-dev libjpeg-dev libonnx-dev libopenblas-openmp-dev libopenmpi-dev libpng-dev
    libprotobuf-dev libpugixml-dev libxxhash-dev libzip-dev openmpi-bin
    libgrpc++-dev libssl-dev protobuf-compiler-grpc
)
# A system that has only MPICH keeps it, because installing Open MPI would change what its mpiexec is.
if [[ -e /usr/bin/mpiexec.mpich && ! -e /usr/bin/mpiexec.openmpi ]]; then
    build_packages=("${build_packages[@]/libopenmpi-dev/libmpich-dev}")
    build_packages=("${build_packages[@]/openmpi-bin/mpich}")
fi

fail() {
    echo "$(basename "$0"): $*" >&2
    exit 2
}

# Whether the compiler on the PATH is that of a conda environment, such as the one of environment.yml.
is_in_conda() {
    [[ -n ${CONDA_PREFIX-} && $(command -v "${CXX:-c++}") == "$CONDA_PREFIX"/* ]]
}

# Installs those of the given Debian packages that are missing. A conda environment has its own packages.
install_packages() {
    ! is_in_conda || return 0
    if ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian, so make sure that you have the equivalents of: $*" >&2
        return
    fi
    local package missing=() as_root=()
    for package in "$@"; do
        if [[ $(dpkg-query --show --showformat='${db:Status-Status} ' "$package" 2>/dev/null) != installed* ]]; then
            missing+=("$package")
        fi
    done
    ((${#missing[@]} > 0)) || return 0

    echo "Installing the missing packages: ${missing[*]}"
    if ((EUID != 0)); then
        command -v sudo >/dev/null || fail "there is no sudo: as root, run apt-get install ${missing[*]}"
        as_root=(sudo)
    fi
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# install_python_packages FOLDER REQUIREMENTS [PIP_OPTION...]: makes a virtual environment, unless FOLDER has these
# requirements already. It needs the package python3-venv.
install_python_packages() {
    cmp -s "$2" "$1/requirements.txt" && return
    /usr/bin/python3 -m venv "$1"
    "$1/bin/pip" install --quiet --requirement "$2" "${@:3}"
    cp "$2" "$1/requirements.txt"
}

# mpiexec_on_loopback MODULE RANKS COMMAND...: replaces the shell with a job on this host, which listens only on
# loopback. mpiexec itself listens on every interface, whatever its options say, unless MODULE, which is
# liblockstep-loopback.so, is preloaded into it. The build writes its MPI's mpiexec and options beside that module.
mpiexec_on_loopback() {
    [[ -f $1 ]] || fail "$1 is missing"
    # The path goes through /proc, because LD_PRELOAD cannot hold a space or a colon.
    local module mpiexec preloaded=${LD_PRELOAD:-}
    mapfile -t mpiexec <"$(dirname "$1")/mpiexec.txt"
    exec {module}<"$1"
    unset PMIX_MCA_ptl_base_if_exclude
    LD_PRELOAD="/proc/$$/fd/$module $preloaded" NCCL_SOCKET_IFNAME='=lo' GLOO_SOCKET_IFNAME=lo \
        exec "${mpiexec[@]}" -n "$2" env "LD_PRELOAD=$preloaded" "${@:3}"
}

# limit_time SECONDS: sends SIGTERM to this shell, or to the program that replaces it, after that many seconds. The
# watchdog counts short sleeps instead of reading a clock, so a suspension of the job does not use up the time.
limit_time() {
    (
        for ((second = 0; second < $1; ++second)); do
            sleep 1
            kill -0 $$ || exit 0
        done
        echo "$(basename "$0"): the job has not ended after $1 s, so it is stopped" >>"/proc/$$/fd/2" || true
        kill $$
    ) </dev/null &>/dev/null &
}

# compare_rank_counts MODULE MODEL COMMAND...: trains exactly on 1, 2 and 3 ranks, prints the checksum of the file MODEL
# that each job saves, and fails unless they are equal. MODULE is as for mpiexec_on_loopback.
compare_rank_counts() {
    local ranks checksums=()
    for ranks in 1 2 3; do
        rm -f "$2"
        # Each job needs a shell of its own to replace.
        LOCKSTEP_VIRTUAL_WORKERS=6 bash -c 'source Scripts/common.sh; limit_time 3600; mpiexec_on_loopback "$@"' \
            "$0" "$1" "$ranks" "${@:3}" || return
        [[ -f $2 ]] || fail "the job did not save $2"
        checksums[ranks]=$(sha256sum <"$2" | cut -d ' ' -f 1)
    done
    printf '\nranks  SHA-256 of the saved model\n'
    printf '%5s  %s\n' 1 "${checksums[1]}" 2 "${checksums[2]}" 3 "${checksums[3]}"
    if (($(printf '%s\n' "${checksums[@]}" | sort -u | wc -l) != 1)); then
        echo "$(basename "$0"): the models differ" >&2
        return 1
    fi
    echo "The three models are the same, byte for byte."
}

# build PRESET [TARGET...]
build() {
    # Keep the cache in the build folder, because a user without a home folder cannot write to ccache's default.
    export CCACHE_DIR=${CCACHE_DIR:-$PWD/build/ccache}
    # On Debian the scripts have installed these parts' packages, so a part that CMake cannot find is an error.
    local parts=()
    if command -v dpkg-query >/dev/null && ! is_in_conda; then
        parts=(-DLOCKSTEP_{IMAGES,GLOO,ONNX,GRPC}"=ON")
    fi
    cmake --preset "$1" --log-level=WARNING "${parts[@]}" >/dev/null
    cmake --build --preset "$1" --parallel "$(nproc)" --target "${2:-all}" "${@:3}"
}
