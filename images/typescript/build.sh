#!/bin/sh
# Fetches Sucrase, which turns TypeScript into JavaScript. Node 20 cannot do that itself.
set -eu
npm ci --ignore-scripts --no-audit --no-fund --no-update-notifier --loglevel error --cache "$PWD/.npm"
rm -rf .npm node_modules/.bin node_modules/sucrase/dist/esm node_modules/sucrase/dist/types
