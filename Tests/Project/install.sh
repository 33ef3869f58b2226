#!/usr/bin/env bash
# install.sh WAY SOURCE BUILD MPIEXEC...: builds and runs the example outside the checkout, in one of the four ways.
set -euo pipefail
way=$1 source=$2 build=$3
shift 3

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
example=share/doc/lockstep/Examples/FashionMnist
unset LD_LIBRARY_PATH

build_with_cmake() {
    cmake -S "$1" -B built -G Ninja "${@:2}"
    cmake --build built --parallel "$(nproc)"
    program=$(find "$work/built" -type f -name fashion-mnist)
}

case $way in
    find-package)
        cmake --install "$build" --prefix "$work/prefix"
        build_with_cmake prefix/$example -DCMAKE_PREFIX_PATH="$work/prefix"
        ;;
    pkg-config)
        cmake --install "$build" --prefix "$work/prefix"
        read -ra flags <<<"$(PKG_CONFIG_PATH=$(dirname "$work"/prefix/lib*/pkgconfig/lockstep.pc) pkg-config --cflags --libs lockstep)"
        program=$work/fashion-mnist
        c++ -std=c++20 prefix/$example/Train.cpp "${flags[@]}" -o "$program"
        ;;
    deb)
        if ! dpkg-query --search "$(realpath "$(command -v c++)")" >/dev/null; then
            echo "skipped: this is not a build with Debian's packages"
            exit 77
        fi
        cpack --config "$build/CPackConfig.cmake" -B "$work"
        dpkg-deb --field lockstep_*.deb Depends | grep libdnnl | grep "${TEST_MPI/openmpi/openmpi-bin}"
        dpkg-deb --extract lockstep_*.deb root
        (
            cd root/usr/share/doc/lockstep
            grep "The Lockstep authors" copyright
            grep "include/Lockstep/Layers.h" Documentation/Layers.md
            ls README.md CHANGELOG.md LICENSE NOTICE Documentation/Tutorial.md Source/Kernels/UpdateRules.h
            [[ ! -e $build/Source/Packaging/Reference ]] || ls Reference/index.html
        )
        cp -r "$source/Tests/BrainScript/Cases/simple-builder" job
        root/usr/bin/cntk currentDirectory=job configFile=config.cntk
        build_with_cmake root/usr/$example -DCMAKE_PREFIX_PATH="$work/root/usr"
        ;;
    fetch-content)
        # Copy the sources into a new repository, so that uncommitted changes are tested too.
        git init --quiet --initial-branch=main repository
        cp -r "$source"/{CMakeLists.txt,Include,Source} repository
        git -C repository add .
        git -C repository -c user.name=test -c user.email=test@example.invalid commit --quiet --message test
        cp -r "$source/Examples/FashionMnist" example
        cat >CMakeLists.txt <<EOF
cmake_minimum_required(VERSION 3.25)
project(Consumer CXX)
include(FetchContent)
FetchContent_Declare(Lockstep GIT_REPOSITORY "file://$work/repository" GIT_TAG main)
FetchContent_MakeAvailable(Lockstep)
add_subdirectory(example)
EOF
        build_with_cmake . -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG=-O0
        ;;
esac

# The data is black images of a single class, which any working trainer learns.
mkdir data
for _ in {1..200}; do
    echo "|x $(printf '0 %.0s' {1..784})|y 0 0 0 1 0 0 0 0 0 0"
done | tee data/train.ctf >data/test.ctf
[[ $("$@" "$program" data | tail -n 1) == "test accuracy: 100.00%" ]]
