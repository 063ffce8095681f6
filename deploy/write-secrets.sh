#!/bin/sh
# Writes random secrets for compose.yaml to .env beside it. An existing file is kept.
set -eu
file="$(dirname "$0")/.env"
if [ ! -e "$file" ]; then
  umask 077
  for name in VISITOR_KEY API_TOKEN REDIS_PASSWORD GRAFANA_PASSWORD; do
    echo "$name=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')"
  done > "$file"
fi
echo "The secrets are in $file."
