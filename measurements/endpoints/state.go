package endpoints

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math/bits"
	"net/netip"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
	corev1 "k8s.io/api/core/v1"
	netutils "k8s.io/utils/net"
)

// hash has no seed, because entries are sorted by their hashes, and that order must be the same in a replay.
func hash(text string) uint64 { return xxhash.Sum64String(text) }

// mix combines hashes into one that depends on their order.
func mix(parts ...uint64) (sum uint64) {
	for _, part := range parts {
		high, low := bits.Mul64(sum^part^0xa0761d6478bd642f, 0xe7037ed1a0b428db)
		sum = high ^ low
	}
	return sum
}

type conditions uint8

const (
	present conditions = 1 << iota
	ready
	serving
	terminating
)

func (c conditions) when(holds bool) conditions {
	if holds {
		return c
	}
	return 0
}

// endpointState is what an endpoint says about its pod. The zero value is no endpoint.
type endpointState struct {
	address [16]byte
	// ports is the sum of the ports' hashes, so that order and grouping do not matter.
	ports uint32
	// place is the hash of the node and the hostname. uid is the hash of the pod's UID, or 0 if none is given.
	place, uid uint32
	conditions conditions
}

func (f endpointState) exists() bool { return f.conditions != 0 }

func (f endpointState) ip() netip.Addr { return netip.AddrFrom16(f.address).Unmap() }

// digest leaves out the UID, which differs between clusters. It is 0 for no endpoint.
func (f endpointState) digest() uint64 {
	if !f.exists() {
		return 0
	}
	high, low := binary.BigEndian.Uint64(f.address[:8]), binary.BigEndian.Uint64(f.address[8:])
	return mix(high, low, uint64(f.ports)<<32|uint64(f.place), uint64(f.conditions))
}

// satisfies allows an endpoint to name its pod without a UID.
func (f endpointState) satisfies(want endpointState) bool {
	if f.uid == 0 {
		f.uid = want.uid
	}
	return f == want
}

// describeDifference says how f departs from want.
func (f endpointState) describeDifference(want endpointState) string {
	var parts []string
	if f.address != want.address {
		parts = append(parts, fmt.Sprintf("address is %s, not %s", f.ip(), want.ip()))
	}
	for i, name := range []string{"ready", "serving", "terminating"} {
		if bit := ready << i; f.conditions&bit != want.conditions&bit {
			parts = append(parts, fmt.Sprintf("%s is %t", name, f.conditions&bit != 0))
		}
	}
	if f.ports != want.ports {
		parts = append(parts, "ports differ")
	}
	if f.place != want.place {
		parts = append(parts, "node or hostname differs")
	}
	if f.uid != 0 && f.uid != want.uid {
		parts = append(parts, "the target is another pod of that name")
	}
	return strings.Join(parts, ", ")
}

func portHash(name string, protocol corev1.Protocol, appProtocol string, number int32) uint32 {
	return uint32(mix(hash(name), hash(string(cmp.Or(protocol, corev1.ProtocolTCP))), hash(appProtocol), uint64(number)))
}

func placeHash(node, hostname string) uint32 { return uint32(hash(node) + 3*hash(hostname)) }

func uidHash(uid string) uint32 {
	if uid == "" {
		return 0
	}
	return uint32(hash(uid)) | 1
}

func parseAddress(text string) [16]byte {
	ip, err := netip.ParseAddr(text)
	if err != nil {
		// Older API servers accept leading zeros.
		ip, _ = netip.AddrFromSlice(netutils.ParseIPSloppy(text))
	}
	return ip.As16()
}

// endpoint is one row of a table.
type endpoint struct {
	// key identifies the target. An address does not: pods on the host's network share one.
	key uint64
	endpointState
}

// table is the endpoints of one object, sorted by key, so that two versions compare in one pass.
type table struct {
	rows []endpoint
	// names has a line for each target. Only reports need it.
	names string
}

// targetName is the pod's name, or else the address.
func targetName(target *corev1.ObjectReference, address [16]byte) string {
	if target == nil || target.Name == "" {
		return endpointState{address: address}.ip().String()
	}
	return target.Name
}

func compareEndpoints(a, b endpoint) int {
	if a.key != b.key {
		return cmp.Compare(a.key, b.key)
	}
	return cmp.Or(slices.Compare(a.address[:], b.address[:]), cmp.Compare(a.conditions, b.conditions),
		cmp.Compare(a.place, b.place), cmp.Compare(a.uid, b.uid))
}

// find returns the rows of one target.
func (t table) find(key uint64) []endpoint {
	from, _ := slices.BinarySearchFunc(t.rows, key, func(e endpoint, key uint64) int { return cmp.Compare(e.key, key) })
	to := from
	for to < len(t.rows) && t.rows[to].key == key {
		to++
	}
	return t.rows[from:to]
}

// nameOf searches a table's names.
func nameOf(names string, key uint64) string {
	for name := range strings.SplitSeq(names, "\n") {
		if hash(name) == key {
			return name
		}
	}
	return ""
}

// eachChange calls changed for each target whose rows differ between two tables.
func eachChange(before, after []endpoint, changed func(key uint64, before, after []endpoint)) {
	for len(before) > 0 || len(after) > 0 {
		var key uint64
		if len(after) == 0 || len(before) > 0 && before[0].key < after[0].key {
			key = before[0].key
		} else {
			key = after[0].key
		}
		b, a := leading(before, key), leading(after, key)
		if !slices.Equal(b, a) {
			changed(key, b, a)
		}
		before, after = before[len(b):], after[len(a):]
	}
}

func leading(rows []endpoint, key uint64) []endpoint {
	n := 0
	for n < len(rows) && rows[n].key == key {
		n++
	}
	return rows[:n]
}
