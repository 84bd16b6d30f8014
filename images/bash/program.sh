#!/bin/bash
# Runs a file as `bash FILE` does, but also one that was saved with Windows line endings.
IFS= read -r first_line <"$1"
[[ $first_line != *$'\r' ]] || sed -i 's/\r$//' "$1"
SHLVL=$((SHLVL - 1)) exec bash "$@"
