#!/bin/bash
# Usage: hack/isolated.sh COMMAND...
# Runs a command in a network namespace with only loopback, where Plimsoll makes kind clusters under
# Podman from the image of hack/node-image/build.sh. No image pull or DNS query can leave the machine.
# Containers that the command leaves are removed, since their network ends with it.
set -euo pipefail
# shellcheck source=hack/lib.sh
. "$(dirname "$0")/lib.sh"
[ $# -gt 0 ] || die "usage: hack/isolated.sh COMMAND..."

if [ "$1" != --inside ]; then
	PLIMSOLL_KIND_IMAGE=$("$hack/node-image/build.sh")
	export PLIMSOLL_KIND_IMAGE PLIMSOLL_KIND_CONFIG=$hack/node-image/kind.yaml
	use_podman
	unset {http,https,no}_proxy {HTTP,HTTPS,NO}_PROXY
	# Podman's DNS server lives in the namespace that started it, so runs take turns.
	# `ip netns exec` would remount /sys and hide the cgroups.
	exec flock --close "$kind_cache/isolated.lock" unshare --net "$0" --inside "$@"
fi
shift

sweep() {
	podman rm --all --force --time 0 --volumes >/dev/null
	podman volume prune --force >/dev/null
}
ip link set lo up
sweep
trap sweep EXIT
"$@"
