#!/bin/sh
# Writes the Compose stack's secrets and contacts to .env.
#
#   deploy/init.sh [CONTACT...]
#
# A contact is a Slack incoming webhook's URL, a PagerDuty integration key, or any other webhook's
# URL. Running it again keeps the secrets, adds those that are missing, and replaces the contacts
# of the kinds that are given.
set -eu
file="$(dirname "$0")/.env"

refuse() {
    echo "$1 Nothing was changed." >&2
    exit 2
}

# Prints the variable that takes this contact.
variable_for() {
    case "$1" in
        *[\'\\[:space:]]*) refuse "A contact may hold no quote, backslash or space: percent-encode it." ;;
        https://hooks.slack.com/services/* | https://hooks.slack-gov.com/services/*) echo PREFIXWATCH_SLACK ;;
        https://events.pagerduty.com/* | https://events.eu.pagerduty.com/*)
            refuse "For PagerDuty, give the 32 characters of the integration key, not a URL." ;;
        http://?* | https://?*) echo PREFIXWATCH_WEBHOOK ;;
        *)
            printf %s "$1" | grep -Eqx '[A-Za-z0-9]{32}' ||
                refuse "A contact is an http:// or https:// URL, or a PagerDuty key of 32 characters."
            echo PREFIXWATCH_PAGERDUTY_KEY
            ;;
    esac
}

value_of() { printf '%s\n' "$settings" | sed -n "s/^$1=//p" | tail -n 1 | tr -d "'\""; }
remove() { settings=$(printf '%s\n' "$settings" | sed "/^$1=/d"); }
put() {
    remove "$1"
    settings=$(printf '%s\n%s=%s\n' "$settings" "$1" "$2" | sed '/./,$!d')
}

settings=
[ ! -e "$file" ] || settings=$(cat "$file")

for name in PREFIXWATCH_TOKEN PREFIXWATCH_ADMIN_TOKEN CLICKHOUSE_PASSWORD \
    PREFIXWATCH_DATASOURCE_PASSWORD GRAFANA_PASSWORD; do
    [ -n "$(value_of $name)" ] || put $name "$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')"
done

# Version 0.2 wrote this address when it was given no contact.
[ "$(value_of PREFIXWATCH_WEBHOOK)" != http://alerts.invalid/ ] || remove PREFIXWATCH_WEBHOOK

given=
for contact; do
    name=$(variable_for "$contact")
    case "$given" in
        *"$name"*) refuse "Two contacts would both be $name, which takes one." ;;
    esac
    given="$given $name"
    put "$name" "'$contact'"
done

umask 077
printf '%s\n' "$settings" >"$file.new"
mv "$file.new" "$file"

echo "Wrote $file. Applications need its PREFIXWATCH_TOKEN; Grafana's admin has GRAFANA_PASSWORD."
contacts=
for name in PREFIXWATCH_SLACK PREFIXWATCH_PAGERDUTY_KEY PREFIXWATCH_WEBHOOK; do
    [ -z "$(value_of $name)" ] || contacts="$contacts $name"
done
if [ -n "$contacts" ]; then
    echo "After the next \`docker compose up\`, alerts go to:$contacts."
else
    echo "Alerts reach nobody. Run this again with a Slack URL, a PagerDuty key or a webhook."
fi
