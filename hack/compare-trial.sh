#!/usr/bin/env bash
# Tries the gate on real local clusters: 5 runs against 5 unchanged ones must pass at least
# 9 times in 10, and 200 ms more pod start-up delay must fail and name the metric.
# Each try's new runs are the next try's base, so ten tries and the delay take 60 runs.
#
# Usage: [TRIES=10] [PLIMSOLL=program] hack/compare-trial.sh [DIR]
# The runs stay in DIR, and a second call reuses those that are there.
set -euo pipefail

tries=${TRIES:-10}
dir=${1:-$(mktemp -d)}
mkdir -p "$dir"
dir=$(cd "$dir" && pwd)
plimsoll=${PLIMSOLL:-$dir/plimsoll}
[ -n "${PLIMSOLL:-}" ] || go build -C "$(dirname "$0")/.." -o "$plimsoll" ./cmd/plimsoll

cat >"$dir/trial.yaml" <<'END'
apiVersion: plimsoll/v1
name: compare-trial
clusters:
- {nodes: 5, podStartupDelay: {{.Delay}}}
namespace: {prefix: trial}
measurements:
- method: PodStartupLatency
  params: {namespace: trial-1}
- method: EndpointsConsistency
  params: {namespace: trial-1}
steps:
- apply:
    manifest: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web}
      spec:
        replicas: 20
        selector: {matchLabels: {app: web}}
        template:
          metadata: {labels: {app: web}}
          spec:
            containers: [{name: web, image: web}]
      ---
      apiVersion: v1
      kind: Service
      metadata: {name: web}
      spec: {selector: {app: web}, ports: [{port: 80}]}
- measurements:
  - method: ReplicaExpectations
    params: {kind: Deployment, namespace: trial-1, name: web, timeout: 2m}
END

# A run that does not pass shows in the comparison, so its exit code is not needed here.
one_run() {
	[ -d "$dir/$1/run-$round" ] || "$plimsoll" run "$dir/trial.yaml" --set "Delay=$2" --repeat 1 --report-dir "$dir/$1" --quiet >>"$dir/$1.log" || true
}

# The sides take turns, so that a slow spell of the machine does not land on one of them.
for round in 1 2 3 4 5; do
	for ((try = 0; try <= tries; try++)); do one_run "same-$try" 0s; done
	one_run delayed 200ms
done

# gate BASE NEW prints the exit code, and keeps the output in NEW.txt.
gate() {
	local code=0
	GITHUB_STEP_SUMMARY='' "$plimsoll" compare "$dir/$1" "$dir/$2" >"$dir/$2.txt" || code=$?
	echo "$code"
}

passed=0
for ((try = 1; try <= tries; try++)); do
	code=$(gate "same-$((try - 1))" "same-$try")
	echo "unchanged, try $try: exit $code; $(sed -n 2p "$dir/same-$try.txt")"
	[ "$code" != 0 ] || passed=$((passed + 1))
done

code=$(gate "same-$tries" delayed)
named=$(grep -m1 '^ *regressed .* startup\.p' "$dir/delayed.txt" || true)
echo "$passed of $tries unchanged tries passed"
echo "200 ms more delay: exit $code;${named:- start-up was not named}"
echo "The runs are in $dir"
[ $((passed * 10)) -ge $((tries * 9)) ] && [ "$code" = 1 ] && [ -n "$named" ]
