# shellcheck shell=bash
# Shared by the scripts that build images and run kind. Source it.

hack=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
kind_cache=${PLIMSOLL_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/plimsoll}/node-image

die() {
	echo "${0##*/}: $*" >&2
	exit 1
}

digest() { openssl dgst -sha256 -r | cut -d' ' -f1; }

# cached_program prints the path of etcd in Plimsoll's own cache, which builds it on first use.
cached_program() { (cd "$hack/.." && go run ./framework/clusters/internal/fetch "$1"); }

# need_packages installs those of the Debian packages that are missing.
need_packages() {
	local package missing=()
	for package; do
		[ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
	done
	[ ${#missing[@]} -gt 0 ] || return 0
	apt-get update -qq >&2 || true # one broken source must not hide the others
	DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -qq -y --no-install-recommends "${missing[@]}" >&2
}

# use_podman points Podman at a store and settings of its own, apart from the machine's containers.
use_podman() {
	[ "$(id -u)" = 0 ] || die "run this as root: kind's nodes are privileged containers"
	need_packages podman netavark aardvark-dns runc iptables iproute2 openssl
	local dir=$kind_cache/podman run
	run=/run/plimsoll-podman-$(digest <<<"$dir" | cut -c1-8)
	mkdir -p "$dir/networks" /lib/modules # kind mounts the second into every node
	export CONTAINERS_CONF=$dir/containers.conf CONTAINERS_STORAGE_CONF=$dir/storage.conf KIND_EXPERIMENTAL_PROVIDER=podman

	# Podman's default limits can be above the host's, which only CAP_SYS_RESOURCE may raise.
	local files processes
	files=$(ulimit -Hn) processes=$(ulimit -Hu)
	[ "$processes" != unlimited ] && [ "$processes" -lt 16384 ] || processes=16384
	cat >"$dir/containers.$$" <<-EOF
		[containers]
		default_ulimits = ["nofile=$files:$files", "nproc=$processes:$processes"]
		log_driver = "k8s-file"
		[engine]
		cgroup_manager = "cgroupfs"
		events_logger = "file"
		runtime = "runc"
		lock_type = "file"
		tmp_dir = "$run/libpod"
		[network]
		network_backend = "netavark"
		network_config_dir = "$dir/networks"
	EOF
	cat >"$dir/storage.$$" <<-EOF
		[storage]
		driver = "overlay"
		graphroot = "$dir/storage"
		runroot = "$run/storage"
	EOF
	mv "$dir/containers.$$" "$CONTAINERS_CONF"
	mv "$dir/storage.$$" "$CONTAINERS_STORAGE_CONF"
}

# copy_libraries FROM TO PROGRAM... copies the loader and shared libraries of programs under root FROM to root TO.
copy_libraries() {
	local from=$1 to=$2 library list=(ldd)
	shift 2
	[ "$from" = / ] || list=(chroot "$from" ldd)
	{ "${list[@]}" "$@" 2>/dev/null || true; } | awk '/^\t/ { for (i = 1; i <= NF; i++) if ($i ~ /^\//) print $i }' | sort -u |
		while read -r library; do
			mkdir -p "$to${library%/*}"
			if [ "$from" = / ]; then cat "$library"; else chroot "$from" cat "$library"; fi >"$to$library"
			chmod 755 "$to$library"
		done
}

# image_archive OUT TAGS CONFIG LAYER... writes an image that docker, podman and ctr can load, with no engine.
# TAGS is a list with spaces, CONFIG the JSON of the image's "config", and each LAYER a tar file.
image_archive() {
	local out=$1 tags=$2 config=$3 dir layer id ids='' names='' quoted='' tag
	shift 3
	dir=$(mktemp -d "$out.XXXXXX")
	for layer; do
		id=$(digest <"$layer")
		ln "$layer" "$dir/$id.tar" 2>/dev/null || cp "$layer" "$dir/$id.tar"
		ids+="\"sha256:$id\"," names+="\"$id.tar\","
	done
	for tag in $tags; do quoted+="\"$tag\","; done
	config="{\"architecture\":\"$(go env GOARCH)\",\"os\":\"linux\",\"config\":$config,\"rootfs\":{\"type\":\"layers\",\"diff_ids\":[${ids%,}]}}"
	id=$(printf %s "$config" | digest)
	printf %s "$config" >"$dir/$id.json"
	echo "[{\"Config\":\"$id.json\",\"RepoTags\":[${quoted%,}],\"Layers\":[${names%,}]}]" >"$dir/manifest.json"
	(cd "$dir" && tar -cf - -- *) >"$out"
	rm -r "$dir"
}

# program_image OUT TAGS PROGRAM USER [ROOT] writes an image whose entry point is PROGRAM.
# ROOT is a folder of further files, and is used up.
program_image() {
	local out=$1 tags=$2 program=$3 user=$4 root=${5:-}
	[ -n "$root" ] || root=$(mktemp -d "$out.XXXXXX")
	mkdir -p "$root/usr/local/bin" "$root/tmp"
	cp "$program" "$root/usr/local/bin/"
	copy_libraries / "$root" "$program"
	# ldd calls a position-independent program static, though it needs the loader.
	[[ $(ldd "$program" 2>&1) != *"statically linked"* ]] || copy_libraries / "$root" /bin/sh
	chmod -R a+rX "$root"
	chmod 1777 "$root/tmp"
	tar -C "$root" -cf "$out.layer" .
	image_archive "$out" "$tags" \
		"{\"User\":\"$user\",\"Env\":[\"PATH=/usr/local/bin:/usr/sbin:/usr/bin\"],\"Entrypoint\":[\"/usr/local/bin/${program##*/}\"]}" "$out.layer"
	rm -r "$root" "$out.layer"
}
