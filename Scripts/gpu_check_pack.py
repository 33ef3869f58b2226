"""Writes the gpu-check bundle from a finished build on Debian: the script `run`, and one archive."""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LIMIT_BYTES = 50 << 20

PROGRAMS = (
    "Tests/Unit/unit-tests",
    "Tests/Distributed/Reference",
    "Tests/Gpu/GpuTraining",
    "Tests/Gpu/require-gpu",
    "Tests/Benchmarks/benchmark",
)

# The parts of glibc are not packed, because they must match the target host's dynamic loader.
GLIBC = re.compile(r"(ld-linux.*|lib(c|dl|m|mvec|pthread|resolv|rt|util))\.so")

# Open MPI's plug-ins for networks and schedulers are not needed on a single host, and would pull in many libraries.
UNUSED_PLUGINS = re.compile(r"_(gridengine|io|isolated|ofi|openib|psm2?|rsh|slurm|smcuda|ucx|uct|usnic)[_.]|curl|munge")


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def library_folder(package: str) -> Path:
    return Path(output_of("pkg-config", "--variable=libdir", package).strip())


def gather(build: Path, staging: Path) -> None:
    def copy(source: Path, folder: str) -> Path:
        (staging / folder).mkdir(parents=True, exist_ok=True)
        shutil.copy(source, staging / folder)
        return source

    modules = list(build.glob("Source/liblockstep-cuda-*.so"))
    if not modules:
        sys.exit(f"{build} was built without CUDA: install the CUDA toolkit, cuDNN and NCCL, and build again")
    binaries = [copy(module, "lib") for module in modules]
    binaries += [copy(build / program, "bin") for program in PROGRAMS]
    probes = copy(build / "Tests/Conformance/gpu-probes.txt", "share/Conformance").read_text("utf-8").splitlines()
    names = {line.split()[0].replace("/", "_") for line in probes}
    binaries += [copy(build / f"Tests/Conformance/probe_{name}", "bin") for name in names]
    output_of("strip", *staging.glob("bin/*"))
    binaries += [copy(Path("/usr/bin") / tool, "bin") for tool in ("orterun", "orted")]
    for package, plugins, folder in (("ompi", "openmpi3", "openmpi"), ("pmix", "pmix", "pmix")):
        found = (library_folder(package) / plugins).glob("mca_*.so")
        binaries += [copy(plugin, f"lib/{folder}") for plugin in found if not UNUSED_PLUGINS.search(plugin.name)]
    binaries.append(copy(library_folder("ompi") / "openmpi3/mca_plm_isolated.so", "lib/openmpi"))

    for library in {Path(path) for path in re.findall(r"=> (/.*) \(0x", output_of("ldd", *binaries))}:
        if not GLIBC.match(library.name):
            copy(library, "lib")
    for text in Path("/usr/share/openmpi").glob("help-*.txt"):
        copy(text, "share/openmpi")
    copy(ROOT / "Tests/Benchmarks/train_torch.py", "share")
    unused = shutil.ignore_patterns("*.cpp", "*.h", "CMakeLists.txt", "__pycache__")
    for tree in ("Tests/Benchmarks/torch_workloads", "Tests/Conformance"):
        shutil.copytree(ROOT / tree, staging / "share" / Path(tree).name, ignore=unused, dirs_exist_ok=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()

    arguments.folder.mkdir(parents=True, exist_ok=True)
    archive = arguments.folder.resolve() / "lockstep-gpu-check.tar.gz"
    with tempfile.TemporaryDirectory() as staging:
        gather(arguments.build, Path(staging))
        output_of("tar", "--create", "--gzip", "--file", archive, "--directory", staging, ".")
    script = Path(shutil.copy(ROOT / "Scripts/gpu_check_run.sh", arguments.folder / "run"))
    size = archive.stat().st_size + script.stat().st_size
    if size >= LIMIT_BYTES:
        sys.exit(f"the bundle has {size} bytes, but must stay under {LIMIT_BYTES}")
    print(f"{size / (1 << 20):.1f} MiB: copy {arguments.folder} to the GPU host, and start its script `run`")


if __name__ == "__main__":
    main()
