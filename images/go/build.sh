#!/bin/sh
# Compile the standard library once. Go ships it as source, and a sandbox keeps no build cache.
set -eu
export GOCACHE=/tmp/go-cache CGO_ENABLED=0 GOTOOLCHAIN=local
mkdir std
go list -export -f '{{if .Export}}{{.ImportPath}} {{.Export}}{{end}}' std >/tmp/go-packages
while read -r package archive; do
    copy=$PWD/std/$(echo "$package" | tr / +).a
    cp "$archive" "$copy"
    echo "packagefile $package=$copy"
done </tmp/go-packages >importcfg
rm -r "$GOCACHE" /tmp/go-packages
