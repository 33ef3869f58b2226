#!/usr/bin/env bash
# run [REPORT]: checks Lockstep on this host's GPUs in under eight minutes, and writes one report.
# PYTHON names an interpreter that has PyTorch. The status is 0 only if there is a GPU and nothing failed.
set -uo pipefail

report=${1:-gpu-check-report.txt}
python=${PYTHON:-python3}
deadline=450
work=$(mktemp -d) || exit 2
trap 'rm -rf "$work"' EXIT
tar --extract --gzip --no-same-owner --file "$(dirname "$0")/lockstep-gpu-check.tar.gz" --directory "$work" || exit 2
bin=$work/bin

# Look for NVIDIA's libraries first in PyTorch's wheels, whose versions are known to work together, and then in the CUDA
# toolkit.
libraries=$work/lib
toolkit=${CUDA_HOME:-/usr/local/cuda}
mapfile -t folders < <(timeout 10 "$python" -c '
import glob, nvidia
for path in nvidia.__path__:
    print(*glob.glob(path + "/*/lib"), sep="\n")' 2>/dev/null)
for folder in "${folders[@]}" "$toolkit"/lib64 "$toolkit"/lib; do
    [[ -d $folder ]] && libraries+=:$folder
done
modules=("$work"/lib/liblockstep-cuda-*.so)

# This environment is only for Lockstep's programs, because PyTorch must keep using its own libraries.
ours=(
    env "LD_LIBRARY_PATH=$libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" "LOCKSTEP_GPU_MODULE=${modules[0]}"
    "LOCKSTEP_KERNEL_CACHE=$work/kernels" LOCKSTEP_TIMEOUT=60 NCCL_SOCKET_IFNAME=lo NCCL_DEBUG=WARN
    "HOME=$work" "OPAL_PREFIX=$work" "OPAL_BINDIR=$bin" "OPAL_SYSCONFDIR=$work" "OPAL_PKGDATADIR=$work/share/openmpi"
    "OMPI_MCA_mca_base_component_path=$work/lib/openmpi" "PMIX_MCA_mca_base_component_path=$work/lib/pmix"
    "HWLOC_PLUGINS_PATH=$work/none" OMPI_MCA_plm=isolated OMPI_MCA_pml=ob1 "OMPI_MCA_btl=self,vader"
    OMPI_MCA_oob_tcp_if_include=lo
)
mpiexec=("${ours[@]}" "$bin/orterun" --allow-run-as-root --oversubscribe --bind-to none)

summary=()
failed=0
: >"$work/details"

note() {
    summary+=("$(printf '%-8s %s' "$1" "$2")")
    echo "${summary[-1]}"
    [[ $1 != FAILED ]] || failed=1
}

# check TITLE SECONDS COMMAND...
check() {
    local title=$1 limit=$(($2 < deadline - SECONDS ? $2 : deadline - SECONDS)) start=$SECONDS status=124
    shift 2
    : >"$work/output"
    if ((limit > 0)); then
        timeout --kill-after=5 "$limit" "$@" >"$work/output" 2>&1 </dev/null
        status=$?
    fi
    { echo && echo "== $title" && tail -n "$((status == 0 ? 20 : 2000))" "$work/output"; } >>"$work/details"
    case $status in
        0) note passed "$title ($((SECONDS - start)) s)" ;;
        124 | 137) note FAILED "$title: out of time" ;;
        *) note FAILED "$title: status $status" ;;
    esac
    return "$status"
}

refuse_staging() {
    ! grep -q "through host memory" "$work/output" || note FAILED "those ranks went through host memory, not NCCL"
}

speed() {
    [[ $(<"$work/output") =~ \"samples_per_s\":\ ([0-9.e+]+) ]] && printf '%.0f' "${BASH_REMATCH[1]}"
}

# benchmark WORKLOAD [SETTING...]
benchmark() {
    local own=0 torch=0
    check "benchmark $*" 25 "${ours[@]}" "$bin/benchmark" "$@" device=gpu && own=$(speed)
    if ((has_torch)); then
        check "PyTorch $*" 35 "$python" "$work/share/train_torch.py" "$@" device=gpu && torch=$(speed)
    fi
    ((own == 0 || torch == 0)) || note speed "$*: $own samples/s, which is $((100 * own / torch))% of PyTorch's $torch"
}

check_gpus() {
    local sanitizer has_torch=1 contract=("$bin/unit-tests" --run_test=Contract)
    if ! timeout 30 "$python" -c 'import torch; assert torch.cuda.is_available()' 2>/dev/null; then
        has_torch=0
        note skipped "PyTorch: $python has none that sees a GPU"
    fi

    # Reserve time for the benchmarks, which come last.
    deadline=$((deadline - 110))
    check "operator table on the GPU" 170 "${ours[@]}" "$bin/unit-tests" --run_test=GpuKernels
    check "mixed precision" 20 "${ours[@]}" "$bin/unit-tests" --run_test=MixedPrecisionTests
    check "GPU against CPU training" 40 "${ours[@]}" "$bin/GpuTraining"
    if (($1 > 1)); then
        check "reference tests at 2 ranks over NCCL" 90 "${mpiexec[@]}" -n 2 "$bin/Reference"
        refuse_staging
        check "every collective over NCCL" 30 "${mpiexec[@]}" -n 2 "${contract[@]}"
    else
        check "reference tests at 2 ranks over NCCL, as two hosts on one GPU" 90 "${mpiexec[@]}" \
            -n 1 -x NCCL_HOSTID=first "$bin/Reference" : -n 1 -x NCCL_HOSTID=second "$bin/Reference"
        refuse_staging
        check "every collective over NCCL, as two hosts on one GPU" 30 "${mpiexec[@]}" \
            -n 1 -x NCCL_HOSTID=first "${contract[@]}" : -n 1 -x NCCL_HOSTID=second "${contract[@]}"
        check "2 ranks that share the GPU" 30 "${mpiexec[@]}" -n 2 "$bin/GpuTraining" --run_test='AnyGpu/Trains*'
    fi

    if sanitizer=$(PATH=$PATH:$toolkit/bin type -P compute-sanitizer); then
        check compute-sanitizer 60 "${ours[@]}" "$sanitizer" --error-exitcode 1 "$bin/GpuTraining" --run_test='AnyGpu/Trains*'
    else
        note skipped "compute-sanitizer: it is not installed"
    fi

    deadline=$((deadline + 110))
    benchmark mlp
    benchmark dnn
    benchmark resnet20
    benchmark lstm
}

check "CPU tests under mpiexec" 60 env CUDA_VISIBLE_DEVICES=-1 OMP_NUM_THREADS=1 "${mpiexec[@]}" -n 2 "$bin/Reference"
if devices=$(timeout 30 "${ours[@]}" "$bin/require-gpu" 2>&1); then
    check_gpus "$(grep -c ^GPU <<<"$devices")"
elif (($? == 77)); then
    failed=1
    note skipped "operator table, training, NCCL, compute-sanitizer and benchmarks: there is no GPU"
else
    note FAILED "the programs do not start, as with a glibc older than 2.36: $devices"
fi

{
    echo "$devices"
    timeout 10 nvidia-smi --query-gpu=name,driver_version --format=csv,noheader 2>/dev/null
    printf '%s\n' "" "${summary[@]}"
    cat "$work/details"
} >"$report"
echo "the report is in $report"
exit "$failed"
