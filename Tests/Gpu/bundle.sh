#!/usr/bin/env bash
# bundle.sh SOURCE BUILD: the gpu-check bundle is small, and runs its CPU tests under mpiexec in a root file system
# that has only glibc, a shell and a few basic tools.
set -euo pipefail
source=$1 build=$2

isolate=(unshare --mount --net --pid --fork --kill-child)
((EUID == 0)) || isolate+=(--map-root-user)
if ! "${isolate[@]}" true 2>/dev/null; then
    echo "skipped: this user cannot make namespaces"
    exit 77
fi
if ! command -v orterun >/dev/null; then
    echo "skipped: the bundle is made with Open MPI 4"
    exit 77
fi

root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
python3 "$source/Scripts/gpu_check_pack.py" --build "$build" "$root/some where"
(($(du --summarize --bytes "$root/some where" | cut -f 1) < 50 << 20))

mkdir "$root"/{bin,dev,etc,proc,sys,tmp}
for tool in bash cat dirname env grep gzip mktemp rm tail tar tee timeout; do
    cp "$(type -P "$tool")" "$root/bin"
    ldd "$root/bin/$tool" | grep -o '/[^ ]*' | xargs cp --parents --target-directory "$root"
done
dpkg-query --listfiles libc6 | grep -E '/lib[^/]*\.so\.[0-9]+$' | xargs cp --parents --target-directory "$root"
mkdir -p "$root/usr" && ln -s ../bin "$root/usr/bin"

# shellcheck disable=SC2016  # The inner shell expands it.
"${isolate[@]}" bash -ec '
    ip link set lo up
    mount -t proc proc "$0/proc"
    mount --rbind /dev "$0/dev"
    mount --rbind /sys "$0/sys"
    exec env -i PATH=/bin:/usr/sbin chroot "$0" "/some where/run" /report.txt' "$root" || status=$?

# Without a GPU the check as a whole must not pass.
[[ ${status-0} == 1 ]]
grep '^passed .*CPU tests under mpiexec' "$root/report.txt"
grep '^skipped .*there is no GPU' "$root/report.txt"
