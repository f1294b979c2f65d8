package ledger

import (
	"hash/maphash"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/sweep"
)

// inventory is what the ledger knows of one cluster. The ledger's mutex guards it.
type inventory struct {
	// scopes are in the order of their first entries.
	scopes      []*sweep.Scope
	scopesByKey map[scopeKey]*sweep.Scope
	// pending counts the creates that have had no answer, by NAMESPACE/NAME.
	pending map[string]int
	// created holds hashes of UIDs, which take an eighth of the memory that the UIDs would.
	created map[uint64]struct{}
	// byProcess is the same for the objects that the run's processes created.
	byProcess map[uint64]struct{}
	seed      maphash.Seed

	// commands has the end of each command by its start, in UTC on the run's clock.
	commands   map[time.Time]time.Time
	hasProcess bool
	// clockOffset is nil until the run has created an object.
	clockOffset *time.Duration
}

type scopeKey struct{ group, plural, namespace string }

func keyOf(kind *objects.Resource, namespace string) scopeKey {
	return scopeKey{kind.Group(), kind.Plural, namespace}
}

func (l *Ledger) inventoryOf(cluster string) *inventory {
	if l.inventories[cluster] == nil {
		l.inventories[cluster] = &inventory{
			scopesByKey: map[scopeKey]*sweep.Scope{},
			pending:     map[string]int{},
			created:     map[uint64]struct{}{},
			byProcess:   map[uint64]struct{}{},
			seed:        maphash.MakeSeed(),
			commands:    map[time.Time]time.Time{},
		}
	}
	return l.inventories[cluster]
}

func (v *inventory) apply(e entry) {
	switch {
	case e.Scope != nil:
		v.addScope(e.Scope)
		v.raiseClockOffset(e.ClockOffset)
	case e.CreateBegun != "":
		v.pending[e.CreateBegun]++
	case e.CreateEnded != "":
		v.endCreate(e.CreateEnded, e.UID)
	case e.Command != nil:
		v.commands[e.Command.From.UTC()] = e.Command.Until
	case e.Process:
		v.hasProcess = true
	case e.ByProcess != "":
		v.byProcess[maphash.Comparable(v.seed, e.ByProcess)] = struct{}{}
	}
}

func (v *inventory) addScope(added *sweep.Scope) {
	key := keyOf(&added.Resource, added.Namespace)
	scope := v.scopesByKey[key]
	if scope == nil {
		scope = &sweep.Scope{Resource: added.Resource, Namespace: added.Namespace, Made: map[string]types.UID{}}
		v.scopesByKey[key] = scope
		v.scopes = append(v.scopes, scope)
	}
	maps.Copy(scope.Made, added.Made)
	scope.Shared = scope.Shared || added.Shared
}

// raiseClockOffset keeps the largest offset, since each is a lower bound.
func (v *inventory) raiseClockOffset(offset *time.Duration) {
	if offset != nil && (v.clockOffset == nil || *offset > *v.clockOffset) {
		v.clockOffset = offset
	}
}

func (v *inventory) endCreate(object string, uid types.UID) {
	v.pending[object]--
	if v.pending[object] <= 0 {
		delete(v.pending, object)
	}
	if uid != "" {
		v.created[maphash.Comparable(v.seed, uid)] = struct{}{}
	}
}

func (v *inventory) hasCreated(uid types.UID) bool {
	_, created := v.created[maphash.Comparable(v.seed, uid)]
	return created
}

func (v *inventory) isByProcess(uid types.UID) bool {
	_, made := v.byProcess[maphash.Comparable(v.seed, uid)]
	return made
}

// RecordObject records the UID of an object that the run has just created.
// Clean-up then finds the object even if it loses the run's label.
func (l *Ledger) RecordObject(cluster string, kind *objects.Resource, object *objects.Meta) error {
	scope := &sweep.Scope{Resource: *kind, Namespace: object.Namespace, Made: map[string]types.UID{object.Name: object.UID}}
	offset := time.Until(object.CreationTimestamp.Time)
	return l.record(entry{On: cluster, Scope: scope, ClockOffset: &offset})
}

// Scopes returns where the run made objects on a cluster, oldest first.
func (l *Ledger) Scopes(cluster string) []sweep.Scope {
	l.mu.Lock()
	defer l.mu.Unlock()
	var scopes []sweep.Scope
	for _, scope := range l.inventoryOf(cluster).scopes {
		copied := *scope
		copied.Made = maps.Clone(scope.Made)
		scopes = append(scopes, copied)
	}
	return scopes
}
