package endpoints

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
)

// pair is all that goes by one name on the host.
type pair struct {
	name types.NamespacedName
	host *legacyEndpoints
	// claims has one for each tenant that has such an object. If none has, it has one for the tenant that the host's object is laid to.
	claims []*claim
}

type claim struct {
	difference
	tenant    *tenant
	pair      *pair
	namespace string
	source    *legacyEndpoints
	// want and have are as of the last judgement.
	want, have *legacyEndpoints
	stopRemedy func()
	queued     bool
}

// isAPIServer picks out the one object that every cluster has, with addresses of its own.
func isAPIServer(object *framework.Object[legacyEndpoints]) bool {
	return object.Namespace == "default" && object.Name == "kubernetes"
}

func (a *across) pair(namespace, name string) *pair {
	key := types.NamespacedName{Namespace: namespace, Name: name}
	if a.pairs[key] == nil {
		a.pairs[key] = &pair{name: key}
	}
	return a.pairs[key]
}

func (a *across) onHost(e fold.Change[legacyEndpoints]) {
	object := e.Object()
	if isAPIServer(object) {
		return
	}
	p := a.pair(object.Namespace, object.Name)
	p.host = valueOf(e.New)
	a.judge(p, nil, changeOf(e, fromCopy))
}

func (a *across) onTenant(t *tenant, e fold.Change[legacyEndpoints]) {
	object := e.Object()
	if isAPIServer(object) {
		return
	}
	p := a.pair(t.mapping.toHost(object.Namespace), object.Name)
	mine := p.claimOf(t)
	mine.namespace, mine.source = object.Namespace, valueOf(e.New)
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
	a.judge(p, mine, c)
}

func (p *pair) claimOf(t *tenant) *claim {
	for _, c := range p.claims {
		if c.tenant == t {
			return c
		}
	}
	c := &claim{tenant: t, pair: p}
	c.subject, c.id = c, mix(hash(p.name.Namespace), hash(p.name.Name))
	p.claims = append(p.claims, c)
	return c
}

// owner is the tenant that a host object is laid to when no tenant has it: the one whose mapping fits most closely.
// Among equals it is one that cannot be read, as that one may have it.
func (a *across) owner(p *pair, changed *claim) (owner *tenant) {
	if changed != nil {
		return changed.tenant
	}
	for _, c := range p.claims {
		if c.kind == extra && !c.tenant.left {
			return c.tenant
		}
	}
	for _, t := range a.tenants {
		if !t.mapping.covers(p.name.Namespace) || t.scope != "" && t.scope != p.name.Namespace {
			continue
		}
		if owner == nil || t.mapping.fixed() > owner.mapping.fixed() || t.mapping.fixed() == owner.mapping.fixed() && (t.unread || owner.left) {
			owner = t
		}
	}
	return owner
}

// judge compares every claim on a pair. changed is the claim whose source the change is to, if any.
func (a *across) judge(p *pair, changed *claim, c change) {
	holders := 0
	for _, each := range p.claims {
		if each.source != nil {
			holders++
		}
	}
	if holders > 1 && a.collision == "" {
		a.collision = p.name.String()
	}
	var owner *tenant
	if holders == 0 && p.host != nil {
		if owner = a.owner(p, changed); owner != nil {
			p.claimOf(owner)
		}
	}
	for _, each := range p.claims {
		if t := each.tenant; !t.unread && !t.left {
			c := c
			if c.origin == fromSource && each != changed {
				c.origin = fromRules
			}
			a.judgeClaim(each, t == owner, c)
		}
	}
	// A claim of a tenant that left is kept while the host has the object, which is then nobody's extra.
	p.claims = slices.DeleteFunc(p.claims, func(each *claim) bool {
		return each.kind == consistent && (each.source == nil || each.tenant.left && p.host == nil)
	})
	if p.host == nil && len(p.claims) == 0 {
		delete(a.pairs, p.name)
	}
}

func (a *across) judgeClaim(cl *claim, owns bool, c change) {
	want, have := cl.source, cl.pair.host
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
	if now == extra && cl.kind == consistent && c.origin != fromSource {
		cl.tenant.everCompared++
	}
	cl.tenant.update(&cl.difference, now, digestOf(want), digestOf(have), c)
	cl.want, cl.have = want, have
	cl.tenant.mark(c.At)
	a.planRemedy(cl)
}

func digestOf(object *legacyEndpoints) uint64 {
	if object == nil {
		return 0
	}
	return object.digest
}

func (c *claim) describe() (object, detail string) {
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
			detail = cmp.Or(detail, contrastRow(row, have, "lacks"))
		}
		for _, row := range have {
			detail = cmp.Or(detail, contrastRow(row, want, "also has"))
		}
	})
	return object, fmt.Sprintf("the host's %s %s", onHost, detail)
}

// contrastRow says what sets a row apart from the other side's rows for the same target, if anything does.
func contrastRow(row endpoint, others []endpoint, alone string) string {
	if len(others) == 0 {
		return fmt.Sprintf("%s %s", alone, row.ip())
	}
	if slices.ContainsFunc(others, func(other endpoint) bool { return other.digest() == row.digest() }) {
		return ""
	}
	other := others[0].facts
	other.uid = 0
	return fmt.Sprintf("differs at %s: %s", row.ip(), other.contrast(row.facts))
}
