# Shared by the scripts that build a variant of the GPU module, and run the stand-ins' tests with it.
# shellcheck shell=bash

# shellcheck source=Scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# use_build [BUILD]: sets `tests` to a build folder that has the tests. Without BUILD, it builds build/release.
use_build() {
    if [[ -z ${1-} ]]; then
        install_packages "${build_packages[@]}"
        build release
    fi
    tests=$(realpath "${1:-build/release}")
    [[ -d $tests/Tests/Gpu/StandIns ]] || fail "$tests was built without CUDA or without the tests"
}

# cached NAME: prints a CMake variable of the tests' build folder.
cached() {
    sed -n "s/^$1:[A-Z]*=//p" "$tests/CMakeCache.txt"
}

# build_module FOLDER [CMAKE OPTION...]: builds nothing but the module, without optimization.
build_module() {
    cmake -S . -B "$1" -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=None \
        -DCMAKE_COMPILE_WARNING_AS_ERROR="${LOCKSTEP_WARNINGS_AS_ERRORS:-OFF}" \
        -DLOCKSTEP_BUILD_TESTS=OFF -DLOCKSTEP_BUILD_EXAMPLES=OFF -DLOCKSTEP_BUILD_TOOLS=OFF "${@:2}" >/dev/null
    cmake --build "$1" --parallel "$(nproc)" --target lockstep_cuda
}

# test_module FOLDER SETTINGS [CTEST OPTION...]: runs the tests of Tests/Gpu with the module in FOLDER. SETTINGS is a
# list of further variables, each after a semicolon. It comes last in each test's environment, and so prevails.
test_module() {
    local modules=("$1"/Source/liblockstep-cuda-*.so) list
    list=$(grep -v '^subdirs' "$tests/Tests/Gpu/CTestTestfile.cmake")
    mkdir -p "$1/tests"
    echo "${list//OMP_WAIT_POLICY=passive/"OMP_WAIT_POLICY=passive;LOCKSTEP_GPU_MODULE=${modules[0]}$2"}" \
        >"$1/tests/CTestTestfile.cmake"
    ctest --test-dir "$1/tests" --parallel "$(nproc)" --output-on-failure --no-tests=error "${@:3}"
}
