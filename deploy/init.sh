#!/bin/sh
# Writes the secrets of the Compose stack to .env, once. Usage: deploy/init.sh [WEBHOOK_URL]
set -eu
file="$(dirname "$0")/.env"
if [ -e "$file" ]; then
    echo "$file exists, and is left as it is."
    exit 0
fi
webhook="${1:-http://alerts.invalid/}"
case "$webhook" in
    *\'*) echo "Write the ' in the webhook's URL as %27." >&2 && exit 2 ;;
    http://* | https://*) ;;
    *) echo "The webhook should be a URL that begins with http:// or https://." >&2 && exit 2 ;;
esac

umask 077
for name in PREFIXWATCH_TOKEN CLICKHOUSE_PASSWORD PREFIXWATCH_DATASOURCE_PASSWORD GRAFANA_PASSWORD; do
    echo "$name=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')"
done >"$file"
printf "PREFIXWATCH_WEBHOOK='%s'\n" "$webhook" >>"$file"

echo "Wrote $file. Applications need its PREFIXWATCH_TOKEN; Grafana's admin has GRAFANA_PASSWORD."
[ $# -gt 0 ] || echo "Alerts reach nobody until you set PREFIXWATCH_WEBHOOK there."
