#!/bin/bash
# Writes the node's Debian root file system to the tar file $1, from the mirror that this host's apt uses.
set -euo pipefail
out=$1

mirrors() {
	# shellcheck disable=SC2016 # the $(...) are apt's fields
	apt-get indextargets --format '$(REPO_URI) $(RELEASE)' 'Label: Debian' 'Identifier: Packages' | awk '$2 !~ /-/' | sort -u
}
[ -n "$(mirrors)" ] || apt-get update -qq >&2 || true # one broken source must not hide the others
read -r mirror suite < <(mirrors) || {
	echo "apt lists no Debian mirror: build the node image on Debian" >&2
	exit 1
}

root=$(mktemp -d "$out.XXXXXX")
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"

# debootstrap downloads with wget, which does not read apt's proxy setting.
eval "$(apt-config shell proxy Acquire::http::Proxy)"
[ -z "${proxy:-}" ] || export http_proxy=$proxy

packages=systemd,systemd-sysv,dbus,containerd,runc,containernetworking-plugins,iptables,conntrack,iproute2,ethtool,procps,mount,kmod
# In a mount namespace of its own, an interrupted debootstrap leaves no /proc or /sys mounted.
unshare --mount debootstrap --variant=minbase --include=$packages "$suite" "$root" "$mirror" >"$out.log" 2>&1 || {
	tail -n 20 "$out.log" >&2
	exit 1
}
rm -rf "$root"/var/cache/apt/archives/*.deb "$root"/var/lib/apt/lists/* "$root"/usr/share/{doc,man,locale,info}/*
tar -C "$root" --numeric-owner -cf "$out.part" .
mv "$out.part" "$out"
rm "$out.log"
