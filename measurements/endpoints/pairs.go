package endpoints

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
)

// pair is one name on the host: the host's object of that name, and the tenants' objects that map to it.
type pair struct {
	name types.NamespacedName
	host *legacyEndpoints
	// sides has an entry for each tenant that has such an object.
	// If no tenant has, it has one for the tenant under which the host's object counts as extra.
	sides []*tenantSide
}

// tenantSide is one tenant's side of a pair.
type tenantSide struct {
	difference
	tenant    *tenant
	pair      *pair
	namespace string
	uid       types.UID
	// source is nil if the tenant does not have the object.
	source *legacyEndpoints
	// want and have are the tenant's and the host's object as they were last compared.
	want, have *legacyEndpoints
	stopRemedy func()
	queued     bool
}

// isAPIServer picks out the one object that every cluster has, with addresses of its own.
func isAPIServer(object *framework.Object[legacyEndpoints]) bool {
	return object.Namespace == "default" && object.Name == "kubernetes"
}

func (a *crossCluster) pair(namespace, name string) *pair {
	key := types.NamespacedName{Namespace: namespace, Name: name}
	if a.pairs[key] == nil {
		a.pairs[key] = &pair{name: key}
	}
	return a.pairs[key]
}

func (a *crossCluster) onHost(e fold.Change[legacyEndpoints]) {
	object := e.Object()
	if isAPIServer(object) {
		return
	}
	p := a.pair(object.Namespace, object.Name)
	p.host = valueOf(e.New)
	a.recompare(p, nil, changeOf(e, fromCopy))
}

func (a *crossCluster) onTenant(t *tenant, e fold.Change[legacyEndpoints]) {
	object := e.Object()
	if isAPIServer(object) {
		return
	}
	p := a.pair(t.mapping.toHost(object.Namespace), object.Name)
	mine := p.sideOf(t)
	mine.namespace = object.Namespace
	mine.uid = object.UID
	mine.source = valueOf(e.New)
	c := changeOf(e, fromSource)
	switch {
	case e.Old == nil:
		t.compared++
		t.everCompared++
		c.direction = addition
	case e.New == nil:
		t.compared--
		c.direction = removal
	case e.Old.Value.digest == e.New.Value.digest:
		return
	}
	a.recompare(p, mine, c)
}

func (p *pair) sideOf(t *tenant) *tenantSide {
	for _, c := range p.sides {
		if c.tenant == t {
			return c
		}
	}
	c := &tenantSide{tenant: t, pair: p}
	c.subject = c
	c.id = mix(hash(p.name.Namespace), hash(p.name.Name))
	p.sides = append(p.sides, c)
	return c
}

// owner returns the tenant under which a host object counts as extra, when no tenant has the object.
// That is the tenant that had it last, or else the one whose mapping fits most closely.
func (a *crossCluster) owner(p *pair, changed *tenantSide) (owner *tenant) {
	if changed != nil {
		return changed.tenant
	}
	for _, c := range p.sides {
		if c.kind == extra && !c.tenant.left {
			return c.tenant
		}
	}
	for _, t := range a.tenants {
		if t.mapsTo(p.name.Namespace) && (owner == nil || t.fitsBetterThan(owner)) {
			owner = t
		}
	}
	return owner
}

func (t *tenant) mapsTo(hostNamespace string) bool {
	return t.mapping.covers(hostNamespace) && (t.scope == "" || t.scope == hostNamespace)
}

// fitsBetterThan prefers, among equal mappings, a tenant that cannot be read, because that tenant may have the object.
func (t *tenant) fitsBetterThan(other *tenant) bool {
	if t.mapping.fixedLength() != other.mapping.fixedLength() {
		return t.mapping.fixedLength() > other.mapping.fixedLength()
	}
	return t.unread || other.left
}

// recompare compares each tenant's side of a pair with the host's. changed is the side that the change is to, or nil.
func (a *crossCluster) recompare(p *pair, changed *tenantSide, c change) {
	holders := p.holders()
	if holders > 1 && a.collision == "" {
		a.collision = p.name.String()
	}
	var owner *tenant
	if holders == 0 && p.host != nil {
		owner = a.owner(p, changed)
	}
	if owner != nil {
		p.sideOf(owner)
	}
	for _, side := range p.sides {
		if side.tenant.unread || side.tenant.left {
			continue
		}
		cause := c
		if cause.origin == fromSource && side != changed {
			cause.origin = fromRules // another tenant's change gives this one no lag sample
		}
		a.compareSide(side, side.tenant == owner, cause)
	}
	p.sides = slices.DeleteFunc(p.sides, (*tenantSide).obsolete)
	if p.host == nil && len(p.sides) == 0 {
		delete(a.pairs, p.name)
	}
}

// holders counts the tenants that have the object.
func (p *pair) holders() (count int) {
	for _, side := range p.sides {
		if side.source != nil {
			count++
		}
	}
	return count
}

// obsolete reports whether a side can be forgotten. That of a tenant that left is kept
// while the host has the object, so that the object does not count as another tenant's extra.
func (c *tenantSide) obsolete() bool {
	return c.kind == consistent && (c.source == nil || c.tenant.left && c.pair.host == nil)
}

func (a *crossCluster) compareSide(side *tenantSide, owns bool, c change) {
	want, have := side.source, side.pair.host
	if want == nil && !owns {
		have = nil
	}
	now := consistent
	switch {
	case digestOf(want) == digestOf(have):
	case have == nil:
		now = missing
	case want == nil:
		now = extra
	default:
		now = mismatched
	}
	if now == extra && side.kind == consistent && c.origin != fromSource {
		side.tenant.everCompared++
	}
	side.tenant.update(&side.difference, now, digestOf(want), digestOf(have), c)
	side.want, side.have = want, have
	side.tenant.recordOpen(c.At)
	a.planRemedy(side)
}

func digestOf(object *legacyEndpoints) uint64 {
	if object == nil {
		return 0
	}
	return object.digest
}

func (c *tenantSide) describe() (object, detail string) {
	onHost := c.pair.name.String()
	if c.kind == extra {
		return fmt.Sprintf("%s: %s", c.tenant.tenant, onHost), "only the host has it"
	}
	object = fmt.Sprintf("%s: %s/%s", c.tenant.tenant, c.namespace, c.pair.name.Name)
	if c.kind == missing {
		return object, "the host has no " + onHost
	}
	eachChange(c.want.rows, c.have.rows, func(_ uint64, want, have []endpoint) {
		for _, row := range want {
			detail = cmp.Or(detail, describeRow(row, have, "lacks"))
		}
		for _, row := range have {
			detail = cmp.Or(detail, describeRow(row, want, "also has"))
		}
	})
	return object, fmt.Sprintf("the host's %s %s", onHost, detail)
}

// describeRow says what sets a row apart from the other side's rows for the same target, if anything does.
func describeRow(row endpoint, others []endpoint, alone string) string {
	if len(others) == 0 {
		return fmt.Sprintf("%s %s", alone, row.ip())
	}
	if slices.ContainsFunc(others, func(other endpoint) bool { return other.digest() == row.digest() }) {
		return ""
	}
	other := others[0].endpointState
	other.uid = 0
	return fmt.Sprintf("differs at %s: %s", row.ip(), other.describeDifference(row.endpointState))
}
