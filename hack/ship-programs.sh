#!/usr/bin/env bash
# Copies the local cluster's programs for this machine, with their licences, to where a plimsoll in the folder $1 finds them.
# KUBERNETES picks the version. The default is the quickest to get.
set -euo pipefail
into=$(cd "$1" && pwd)/plimsoll-programs
cd "$(dirname "$0")/.."

# sources prints, a pair to a line, the name and the folder of each thing that a program was made from.
sources() {
  local record
  for record in "${1%/bin/*}"/conda-meta/kubernetes-server-*.json; do
    [ -e "$record" ] || continue
    # conda-forge's programs do not list their modules.
    echo "kubernetes $(sed -n 's/.*"extracted_package_dir": *"\([^"]*\)".*/\1/p' "$record")/info/licenses"
    return
  done
  # The module cache spells a capital as ! and the small letter.
  go version -m "$1" | awk -v cache="$(go env GOMODCACHE)" '$1 == "mod" || $1 == "dep" || $1 == "=>" {
    folder = $2 "@" $3; gsub(/[A-Z]/, "!&", folder); print $2, cache "/" tolower(folder) }'
}

programs=$(go run ./framework/clusters/internal/fetch all "${KUBERNETES:-}")
mkdir "$into"
while read -r program; do
  cp "$program" "$into"
  licenses=$into/licenses/${program##*/}
  sources "$program" | while read -r name folder; do
    for file in "$folder"/{LICEN[CS]E,COPYING,NOTICE}*; do
      [ ! -f "$file" ] || { mkdir -p "$licenses/$name" && cat "$file" >"$licenses/$name/${file##*/}"; }
    done
  done
  [ -d "$licenses" ] || { echo "no licence was found for $program: delete ${program%/bin/*}, so that it is fetched again" >&2; exit 1; }
done <<<"$programs"
