#!/bin/bash
# Builds a kind node image from Debian and conda-forge packages, with no image registry, and prints its name.
# The name holds a digest of the inputs, and an image that is already there is not built again.
# With a file name as argument it also saves the image there, for `docker load` or `podman load`.
set -euo pipefail
# shellcheck source=hack/lib.sh
. "$(dirname "$0")/../lib.sh"
here=$hack/node-image
version=1.34.3 # later kubelets refuse cgroup v1

# fetch_kubernetes puts Kubernetes' programs in $kubernetes.
fetch_kubernetes() {
	kubernetes=$kind_cache/kubernetes-$version/bin
	[ ! -e "$kubernetes/../complete" ] || return 0
	command -v micromamba >/dev/null || die "install micromamba, which fetches Kubernetes from conda-forge"
	rm -rf "${kubernetes%/bin}"
	micromamba create -q -y -p "${kubernetes%/bin}" --override-channels -c conda-forge kubernetes-{server,node,client}="$version" >&2
	touch "$kubernetes/../complete"
}

# proxy_files copies what kube-proxy runs from the Debian root $1 to the root $2.
proxy_files() {
	local modules name
	modules=$(cd "$1" && echo usr/lib/*/xtables)
	mkdir -p "$2/usr/sbin" "$2/${modules%/*}"
	cp -a "$1/$modules" "$2/$modules"
	cp "$1"/usr/sbin/{xtables-nft-multi,conntrack} "$2/usr/sbin"
	for name in ip{,6}tables{,-save,-restore}; do ln -s xtables-nft-multi "$2/usr/sbin/$name"; done
	copy_libraries "$1" "$2" /usr/sbin/{xtables-nft-multi,conntrack} "/$modules/libxt_statistic.so"
}

# pod_images writes an archive for each image that kubeadm asks for under the root $1, and sets $pause.
pod_images() {
	local all=$1/kind/images/all control=$1/kind/images/control-plane name program
	mkdir -p "$all" "$control"
	for name in $("$kubernetes/kubeadm" config images list --kubernetes-version "v$version"); do
		program=${name##*/} program=${program%:*}
		case $program in
		coredns) ;;
		etcd) program_image "$control/etcd.tar" "$name" "$etcd" 0 ;;
		pause) # also under the tags that kind's own images have held
			pause=$name
			program_image "$all/pause.tar" "$name ${name%:*}:3.10 ${name%:*}:3.9" "$work/pause" 65535:65535
			;;
		kube-proxy)
			proxy_files "$work/debian" "$work/proxy"
			program_image "$all/$program.tar" "$name" "$kubernetes/$program" 0 "$work/proxy"
			;;
		*) program_image "$control/$program.tar" "$name" "$kubernetes/$program" 0 ;;
		esac
	done
}

build() {
	local base root unit
	work=$(mktemp -d "$kind_cache/build.XXXXXX") root=$work/root
	trap 'rm -rf --one-file-system "$work"' EXIT
	base=$kind_cache/debian-$(cat "$here/base.sh" /etc/debian_version | digest | cut -c1-12).tar
	if [ ! -e "$base" ]; then
		echo "Installing Debian for the node image" >&2
		need_packages debootstrap
		"$here/base.sh" "$base"
	fi
	echo "Assembling $image" >&2
	fetch_kubernetes
	etcd=$(cached_program etcd)
	(cd "$here" && go build -ldflags '-s -w' -o "$work/pause" ./pause)
	mkdir "$work/debian"
	tar -C "$work/debian" -xf "$base"

	cp -r "$here/files" "$root"
	mkdir -p "$root"/{usr/bin,kind,etc/kubernetes/manifests,etc/systemd/system/multi-user.target.wants}
	cp "$kubernetes"/{kubelet,kubeadm,kubectl} "$root/usr/bin"
	printf v%s "$version" >"$root/kind/version"
	pod_images "$root"
	sed -i "s|@PAUSE@|$pause|" "$root/etc/containerd/config.toml"
	for unit in containerd kubelet; do ln -s "../$unit.service" "$root/etc/systemd/system/multi-user.target.wants/"; done
	# A privileged node shares the host's kernel, devices and consoles, and must leave them alone.
	for unit in systemd-{binfmt,sysctl,modules-load,logind,pstore}.service getty.target {apt-daily,apt-daily-upgrade,fstrim,e2scrub_all}.timer e2scrub_reap.service; do
		ln -s /dev/null "$root/etc/systemd/system/$unit"
	done
	chmod -R a+rX "$root"
	tar -C "$root" -cf "$work/node.tar" .
	image_archive "$work/image.tar" "$image" \
		'{"Env":["PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin","container=docker"],"Entrypoint":["/usr/local/bin/entrypoint"],"StopSignal":"SIGRTMIN+3"}' \
		"$base" "$work/node.tar"
	podman load -q -i "$work/image.tar" >&2
	# Older builds go, unless a container uses them.
	podman images --format '{{.Repository}}:{{.Tag}}' "${image%:*}" | grep -vxF "$image" | xargs -r podman rmi >/dev/null 2>&1 || true
}

mkdir -p "$kind_cache"
exec 9>"$kind_cache/build.lock"
flock 9
use_podman
inputs=$(cd "$hack" && find lib.sh node-image ../framework/clusters/internal/programs/modules/support.mod -type f ! -name kind.yaml | LC_ALL=C sort | xargs cat | digest)
image=localhost/plimsoll-node:v$version-${inputs:0:12}
podman image exists "$image" || build
[ $# = 0 ] || podman save -q -o "$1" "$image"
echo "$image"
