#!/usr/bin/env bash
# Sets up .venv/ if need be, then runs `chid train` with these flags, on every visible GPU.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/setup.sh"
set_up

if [[ -n ${CUDA_VISIBLE_DEVICES+set} ]]; then
  cards=$(tr ',' '\n' <<<"$CUDA_VISIBLE_DEVICES" | grep -c . || true)
else
  cards=$(nvidia-smi -L 2>/dev/null | grep -c '^GPU ' || true)
fi

one_process=' (--device[ =]cpu|-h|--help) '
if ((cards > 1)) && [[ $(paddle_build) != cpu && ! " $* " =~ $one_process ]]; then
  exec "$python" -m paddle.distributed.launch --log_dir "$root/output/launch-logs" \
    "$venv/bin/chid" train "$@"
fi
exec "$venv/bin/chid" train "$@"
