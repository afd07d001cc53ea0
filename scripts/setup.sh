#!/usr/bin/env bash
# Sourced by the other scripts. `set_up [EXTRA...]` makes .venv/ ready and sets $python.

root=$(cd "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/.." && pwd)
venv="$root/.venv"
python="$venv/bin/python"

fail() {
  echo "chid: $*" >&2
  exit 2
}

find_python() {
  local candidate candidates=(python3.11 python3.12 python3 python
    "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.1[12]*/bin/python)
  local check='import ensurepip, sys; sys.exit(sys.version_info[:2] not in ((3, 11), (3, 12)))'
  [[ -z ${PYTHON:-} ]] || candidates=("$PYTHON")
  for candidate in "${candidates[@]}"; do
    if "$candidate" -c "$check" 2>/dev/null; then
      echo "$candidate"
      return
    fi
  done
  fail "needs Python 3.11 or 3.12 with its venv module, and found none${PYTHON:+ at $PYTHON}." \
    "Install one (apt install python3-venv, or conda create -n chid python=3.11)," \
    "then put it on PATH or name it: PYTHON=/path/to/python bash $0"
}

# Prints cpu, or the name of Paddle's index for the newest CUDA build that the driver can run.
paddle_build() {
  if [[ -n ${CHID_PADDLE:-} ]]; then
    echo "$CHID_PADDLE"
  elif ! nvidia-smi -L 2>/dev/null | grep '^GPU ' >/dev/null; then
    echo cpu
  else
    local cuda
    cuda=$(nvidia-smi | sed -n 's/.*CUDA Version: *\([0-9]*\)\.\([0-9]\).*/\1\2/p')
    if ((${cuda:-126} >= 129)); then echo cu129
    elif ((${cuda:-126} >= 126)); then echo cu126
    elif ((cuda >= 118)); then echo cu118
    else fail "this NVIDIA driver is older than CUDA 11.8. Update it, or run on the CPU:" \
      "CHID_PADDLE=cpu bash $0 --device cpu"
    fi
  fi
}

pip_quietly() {
  touch "$venv/installing"
  "$python" -m pip "$@" >>"$venv/install.log" 2>&1 || {
    tail -n 15 "$venv/install.log" >&2
    fail "the install failed. Run this again once the cause above is fixed."
  }
  rm "$venv/installing"
}

make_venv() {
  local base
  base=$(find_python) || exit
  base=$("$base" -c 'import sys; print(sys._base_executable)') # never the venv being cleared
  echo "Making $venv. This happens once." >&2
  "$base" -m venv --clear "$venv" || fail "could not make $venv"
}

install() {
  local build=$1 flavour=cpu index=() extra stamp
  shift
  if [[ $build != cpu ]]; then
    flavour=gpu
    index=(--extra-index-url "https://www.paddlepaddle.org.cn/packages/stable/$build/")
  fi
  # A cut-off install can leave half a package that pip believes to be whole.
  if [[ -e $venv/installing ]] || ! "$python" -c 'import pip.__main__' 2>/dev/null; then
    make_venv
  fi
  # Paddle's builds share one folder, so any other must go first.
  if [[ $(cat "$venv/paddle-build" 2>/dev/null) != "$build" ]]; then
    rm -f "$venv"/has-*
    pip_quietly uninstall --yes paddlepaddle paddlepaddle-gpu
    echo "$build" >"$venv/paddle-build"
  fi
  stamp="$root $(cksum <"$root/pyproject.toml")"
  for extra in "$flavour" "$@"; do
    [[ $(cat "$venv/has-$extra" 2>/dev/null) != "$stamp" ]] || continue
    echo "Installing chid[$extra], which can take minutes. Log: $venv/install.log" >&2
    pip_quietly install ${index[@]+"${index[@]}"} --editable "${root}[$extra]"
    echo "$stamp" >"$venv/has-$extra"
  done
}

set_up() {
  local build
  build=$(paddle_build) || exit
  (
    if command -v flock >/dev/null; then flock 9; fi
    install "$build" "$@"
  ) 9>"$root/.venv.lock"
  export CHID_HOME="$root"
}
