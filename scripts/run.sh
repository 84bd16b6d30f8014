#!/usr/bin/env bash
# Evaluate code in each language. bubblewrap comes first, because it needs no image.
. "$(dirname "$0")/common.sh"

engine_answers() {
    .venv/bin/python -c 'import docker; docker.from_env(timeout=10).ping()' 2>/dev/null
}

# Making .venv may need apt, so that comes first. Then pip and apt work at the same time.
scripts/venv.sh
(trap - INT && exec make --silent install) & # Without the trap, a background job ignores Ctrl-C.
has_packages=false
if [ "$(uname)" = Linux ] && scripts/packages.sh run; then has_packages=true; fi
wait $!

if $has_packages && .venv/bin/toolkit eval --backend bubblewrap --lang python None; then
    backend=bubblewrap
elif engine_answers; then
    say "bubblewrap cannot run here, so Docker does. The first run builds an image for each language."
    backend=docker
else
    stop "Neither bubblewrap nor Docker can start a sandbox here." \
        "Apply the fix above, if there is one, or start a Docker engine. Then try again."
fi

show() {
    printf "\n\$ .venv/bin/toolkit eval --backend %s --lang %s '%s'\n" "$backend" "$1" "$2"
    .venv/bin/toolkit eval --backend "$backend" --lang "$1" "$2"
}

show lisp '(floor 17 5)'
show lua 'string.format("%s %d", _VERSION, 6 * 7)'
show javascript 'await Promise.all([1, 2, 3].map(async (n) => n * n))'
show python 'import os; sorted(os.listdir("/"))'
