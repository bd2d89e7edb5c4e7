#!/usr/bin/env bash
# Builds for the GPU at hand, then runs `fcl doctor`, the tests, compute-sanitizer and gpu.py on it.
# It needs no network, and its time limits add up to under nine minutes.
#
#   benchmarks/gpu_check.sh                 logs go to $OUT, or else to build/gpu_check
#   benchmarks/gpu_check.sh --without-gpu   tries the script itself, on the emulator, with no limits
set -uo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
logs=${OUT:-build/gpu_check}
mkdir -p "$logs"
export PYTHONPATH=$PWD${PYTHONPATH:+:$PYTHONPATH} FCL_EXT_CUDA=1

# step NAME SECONDS COMMAND...
step() {
  local name=$1 limit=$(($2 * limited)) start=$SECONDS status=0 verdict=passed
  shift 2
  timeout --kill-after=3 "$limit" "$@" >"$logs/$name.log" 2>&1 || status=$?
  ((status == 0)) || verdict="FAILED with status $status"
  ((status != 124 && status != 137)) || verdict="FAILED: out of time"
  echo "$name: $verdict after $((SECONDS - start)) s" >"$logs/$name.verdict"
  return $status
}

report() {
  local failed=0 name
  for name; do
    grep -q passed "$logs/$name.verdict" || { failed=1 && tail -n 25 "$logs/$name.log"; }
  done
  for name; do cat "$logs/$name.verdict"; done
  return $failed
}

pytest=("$python" -m pytest -q -p no:cacheprovider --tb=short)
# Small enough for the sanitizers, yet it reaches every kernel.
checked=(tests/cuda -k "papers_size or needs_float64 or (test_orders and 33)")
sanitizer=(compute-sanitizer --error-exitcode 1 --kernel-name kns=fcl --tool)

case ${1:-} in
  "")
    limited=1 device=cuda:0
    ask='import torch; print("%d.%d" % torch.cuda.get_device_capability())'
    TORCH_CUDA_ARCH_LIST=$("$python" -c "$ask") || { echo "torch finds no GPU" >&2 && exit 1; }
    ;;
  --without-gpu)
    limited=0 device=cpu TORCH_CUDA_ARCH_LIST=9.0
    ;;
  *)
    echo "usage: $0 [--without-gpu]" >&2 && exit 2
    ;;
esac
export TORCH_CUDA_ARCH_LIST

step build 120 "$python" setup.py build_ext --inplace || { report build; exit 1; }

# Without usable kernels the torch back end would pass every check in their place.
unset FCL_EXT_BACKEND
ask="import sys, torch, fcl_ext.ops.backend as b; sys.exit(b.missing_kernels(torch.device('$device')))"
step load 20 "$python" -c "$ask" || { report build load; exit 1; }

export OMP_NUM_THREADS=2
step doctor 60 "$python" -m fcl_ext doctor --device "$device" --json "$logs/doctor.json"
if ((limited)); then
  checks=(operators kernels memcheck racecheck)
  step operators 150 "${pytest[@]}" tests/ops tests/loss/test_module.py -k cuda &
  step kernels 150 "${pytest[@]}" tests/cuda &
  # Without torch's pool each tensor is its own allocation, whose ends memcheck can see.
  PYTORCH_NO_CUDA_MEMORY_CACHING=1 \
    step memcheck 150 "${sanitizer[@]}" memcheck "${pytest[@]}" "${checked[@]}" &
  step racecheck 150 "${sanitizer[@]}" racecheck "${pytest[@]}" "${checked[@]}" &
  wait
else
  checks=(emulated)
  step emulated 0 "${pytest[@]}" --emulate-cuda "${checked[@]}"
fi

step benchmark 160 "$python" -m benchmarks.loss.gpu "$@"
report build load doctor "${checks[@]}" benchmark
status=$?
echo
cat "$logs/doctor.log"
echo
grep -E '^\||^$|forward and backward$' "$logs/benchmark.log" | cat -s
exit $status
