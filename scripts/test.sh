#!/usr/bin/env bash
# Sets up .venv/ if need be, then runs the tests. Flags go to pytest.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/setup.sh"
set_up test
cd "$root"
exec "$python" -m pytest "$@"
