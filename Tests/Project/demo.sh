#!/usr/bin/env bash
# demo.sh SOURCE DATA COMMAND...: the example reaches 88% on Fashion-MNIST, and saves its model.
set -euo pipefail
source=$1 data=$2
shift 2

if [[ ! -d /usr/share/datasets/fashion-mnist ]]; then
    echo "skipped: Debian's dataset-fashion-mnist is not installed"
    exit 77
fi
python3 "$source/Examples/FashionMnist/convert.py" "$data"
rm -f "$data/fashion-mnist.model"
output=$("$@" "$data")
echo "$output"
grep -Eq ' samples/s +[0-9]+ s left' <<<"$output"
[[ -s $data/fashion-mnist.model ]]
[[ $(tail -n 1 <<<"$output") =~ ^test\ accuracy:\ ([0-9]+)\.[0-9]{2}%$ ]]
((BASH_REMATCH[1] >= 88))
