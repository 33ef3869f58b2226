#!/usr/bin/env python3
"""Writes Fashion-MNIST as train.ctf and test.ctf, unless they are there already."""

import argparse
import gzip
import http.client
import os
import struct
import sys
import urllib.request
import zlib
from pathlib import Path

SIDE = 28
CLASSES = 10


def read_bytes(path: str) -> bytes:
    if not path.startswith(("https://", "http://")):
        return Path(path).read_bytes()
    print(f"downloading {path}", flush=True)
    with urllib.request.urlopen(path, timeout=60) as response:
        return bytes(response.read())


def read_idx(path: str, item_shape: tuple[int, ...]) -> list[bytes]:
    """Returns the items of a gzipped IDX file of unsigned bytes."""
    try:
        data = gzip.decompress(read_bytes(path))
        magic, count, *shape = struct.unpack_from(f">{2 + len(item_shape)}I", data)
    except (OSError, EOFError, zlib.error, struct.error, http.client.HTTPException) as error:
        sys.exit(f"{path}: {error}; install Debian's dataset-fashion-mnist, or give --source a folder with this file")
    start = 4 * (2 + len(item_shape))
    size = SIDE ** len(item_shape)
    if (magic, tuple(shape), len(data)) != (0x801 + len(item_shape), item_shape, start + count * size):
        sys.exit(f"{path}: this is not a whole IDX file with items of the shape {item_shape}")
    return [data[offset : offset + size] for offset in range(start, len(data), size)]


def convert(source: str, prefix: str, target: Path) -> None:
    images = read_idx(f"{source}/{prefix}-images-idx3-ubyte.gz", (SIDE, SIDE))
    labels = read_idx(f"{source}/{prefix}-labels-idx1-ubyte.gz", ())
    if len(images) != len(labels) or any(label[0] >= CLASSES for label in labels):
        sys.exit(f"{source}: every {prefix} image needs one label below {CLASSES}")
    numerals = [str(value) for value in range(256)]
    one_hot = [" ".join("1" if i == label else "0" for i in range(CLASSES)) for label in range(CLASSES)]

    # Write under a temporary name, so that an interrupted run does not leave a truncated file.
    partial = target.with_suffix(f".{os.getpid()}.partial")
    try:
        with partial.open("w", encoding="ascii") as file:
            for image, label in zip(images, labels, strict=True):
                file.write(f"|x {' '.join([numerals[pixel] for pixel in image])} |y {one_hot[label[0]]}\n")
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--source", default="/usr/share/datasets/fashion-mnist", help="a folder or URL of the .gz files"
    )
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for prefix, name in (("train", "train.ctf"), ("t10k", "test.ctf")):
        target = arguments.folder / name
        if not target.exists():
            print(f"writing {target}", flush=True)
            convert(arguments.source, prefix, target)


if __name__ == "__main__":
    main()
