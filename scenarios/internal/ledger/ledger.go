// Package ledger records what a run is about to do, before it does it,
// so that another process can undo it if the run is killed.
package ledger

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/sweep"
)

const (
	fileName = "ledger.jsonl"
	lockName = "lock"
)

// Run says whose ledger it is.
type Run struct {
	ID       string    `json:"id"`
	Scenario string    `json:"scenario"`
	Started  time.Time `json:"started"`
	// FirstCluster names the scenario's default cluster.
	FirstCluster string `json:"firstCluster"`
	// Registers says that the ledger lists each object. An older one has only kinds and namespaces.
	Registers bool `json:"registers,omitempty"`
}

// Cluster says how to reach a cluster again. It holds no credentials.
type Cluster struct {
	// Spec has only a Name if a Go caller handed the cluster in.
	Spec clusters.Spec `json:"spec"`
	// Server tells whether a kubeconfig still leads to the same place.
	Server     string `json:"server"`
	Disposable bool   `json:"disposable,omitempty"`
	KeptAs     string `json:"keptAs,omitempty"`
}

// Fault is a fault that may have acted, and has not been undone.
type Fault struct {
	Number  int             `json:"number"`
	Cluster string          `json:"cluster"`
	Plan    json.RawMessage `json:"plan"`
}

// entry is one line of the file. On names the cluster of a Scope, or of an object that is claimed or settled as NAMESPACE/NAME.
type entry struct {
	Run     *Run         `json:"run,omitempty"`
	Cluster *Cluster     `json:"cluster,omitempty"`
	On      string       `json:"on,omitempty"`
	Scope   *sweep.Scope `json:"scope,omitempty"`
	Claim   string       `json:"claim,omitempty"`
	Settled string       `json:"settled,omitempty"`
	UID     types.UID    `json:"uid,omitempty"`
	Fault   *Fault       `json:"fault,omitempty"`
	Undone  int          `json:"undone,omitempty"`
}

type scopeKey struct{ cluster, group, plural, namespace string }

// Ledger is one run's record. It is locked for as long as it is open, and safe for concurrent use.
type Ledger struct {
	dir  string
	lock *flock.Flock
	file *os.File

	mu       sync.Mutex
	broken   error
	run      Run
	clusters []Cluster
	scopes   map[string][]*sweep.Scope
	index    map[scopeKey]*sweep.Scope
	// claims counts the creates of each name that have had no answer.
	claims map[claimKey]int
	// created holds hashes of UIDs, which take an eighth of the memory.
	created  map[uint64]struct{}
	seed     maphash.Seed
	faults   []Fault
	numbered int
}

func empty(dir string) *Ledger {
	return &Ledger{
		dir: dir, scopes: map[string][]*sweep.Scope{}, index: map[scopeKey]*sweep.Scope{},
		claims: map[claimKey]int{}, created: map[uint64]struct{}{}, seed: maphash.MakeSeed(),
	}
}

// InMemory returns a ledger that does not outlive the process.
func InMemory(run Run) *Ledger {
	l := empty("")
	l.run, l.run.Registers = run, true
	return l
}

// Create starts a run's ledger in its own folder under root.
func Create(root string, run Run) (*Ledger, error) {
	l := empty(filepath.Join(root, run.ID))
	run.Registers = true
	if err := os.MkdirAll(l.dir, 0o700); err != nil {
		return nil, err
	}
	l.lock = flock.New(filepath.Join(l.dir, lockName))
	err := l.lock.Lock()
	if err == nil {
		l.file, err = os.OpenFile(filepath.Join(l.dir, fileName), os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o600)
	}
	if err == nil {
		err = l.record(entry{Run: &run})
	}
	if err != nil {
		return nil, errors.Join(err, l.Remove())
	}
	return l, nil
}

// Dir is a private folder that is removed with the ledger. It is empty for one in memory.
func (l *Ledger) Dir() string { return l.dir }

// Run says whose ledger this is.
func (l *Ledger) Run() Run { return l.run }

// AddCluster records a cluster of the run, in place of any earlier record of that name.
func (l *Ledger) AddCluster(cluster Cluster) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.record(entry{Cluster: &cluster})
}

// Creating records that objects of a kind are about to be made in a namespace. Only the first time writes.
func (l *Ledger) Creating(cluster string, r *objects.Resource, namespace string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.index[scopeKey{cluster, r.Group(), r.Plural, namespace}] != nil {
		return nil
	}
	return l.record(entry{On: cluster, Scope: &sweep.Scope{Resource: *r, Namespace: namespace}})
}

// Made records one object's UID, so that it is found even if it loses the run's label.
func (l *Ledger) Made(cluster string, r *objects.Resource, object *objects.Meta) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	made := map[string]types.UID{object.Name: object.UID}
	return l.record(entry{On: cluster, Scope: &sweep.Scope{Resource: *r, Namespace: object.Namespace, Made: made}})
}

// Faulting records a fault that is about to act, and returns its number.
func (l *Ledger) Faulting(cluster string, plan any) (int, error) {
	data, err := json.Marshal(plan)
	if err != nil {
		return 0, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	number := l.numbered + 1
	return number, l.record(entry{Fault: &Fault{Number: number, Cluster: cluster, Plan: data}})
}

// Undone records that a fault is over.
func (l *Ledger) Undone(number int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if done := (entry{Undone: number}); l.record(done) != nil {
		l.apply(done) // at worst the fault is undone twice
	}
}

// Clusters returns the run's clusters.
func (l *Ledger) Clusters() []Cluster {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.clusters)
}

// Scopes returns where the run made objects on a cluster, oldest first.
func (l *Ledger) Scopes(cluster string) []sweep.Scope {
	l.mu.Lock()
	defer l.mu.Unlock()
	var scopes []sweep.Scope
	for _, scope := range l.scopes[cluster] {
		scopes = append(scopes, sweep.Scope{Resource: scope.Resource, Namespace: scope.Namespace, Made: maps.Clone(scope.Made), Shared: scope.Shared})
	}
	return scopes
}

// Faults returns the faults that have not been undone, oldest first.
func (l *Ledger) Faults() []Fault {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.faults)
}

// record needs no fsync: the page cache outlives a killed process.
func (l *Ledger) record(e entry) error {
	if l.file != nil && l.broken == nil {
		line, err := json.Marshal(e)
		if err == nil {
			_, err = l.file.Write(append(line, '\n'))
		}
		if err != nil {
			// Nothing may follow a line that is torn.
			l.broken = fmt.Errorf("cannot record the run's changes for clean-up: %w", err)
		}
	}
	if l.broken == nil {
		l.apply(e)
	}
	return l.broken
}

func (l *Ledger) apply(e entry) {
	switch {
	case e.Run != nil:
		l.run = *e.Run
	case e.Cluster != nil:
		l.clusters = slices.DeleteFunc(l.clusters, func(c Cluster) bool { return c.Spec.Name == e.Cluster.Spec.Name })
		l.clusters = append(l.clusters, *e.Cluster)
	case e.Scope != nil:
		key := scopeKey{e.On, e.Scope.Resource.Group(), e.Scope.Resource.Plural, e.Scope.Namespace}
		if l.index[key] == nil {
			l.index[key] = &sweep.Scope{Resource: e.Scope.Resource, Namespace: e.Scope.Namespace, Made: map[string]types.UID{}}
			l.scopes[e.On] = append(l.scopes[e.On], l.index[key])
		}
		maps.Copy(l.index[key].Made, e.Scope.Made)
		l.index[key].Shared = l.index[key].Shared || e.Scope.Shared
	case e.Claim != "":
		l.claims[claimKey{e.On, e.Claim}]++
	case e.Settled != "":
		l.settle(e)
	case e.Fault != nil:
		l.faults, l.numbered = append(l.faults, *e.Fault), e.Fault.Number
	default:
		l.faults = slices.DeleteFunc(l.faults, func(f Fault) bool { return f.Number == e.Undone })
	}
}

// Close unlocks the ledger and leaves it on disk.
func (l *Ledger) Close() error {
	var problems []error
	if l.file != nil {
		problems = append(problems, l.file.Close())
	}
	if l.lock != nil {
		problems = append(problems, l.lock.Close())
	}
	return errors.Join(problems...)
}

// Remove closes the ledger and deletes its folder.
func (l *Ledger) Remove() error { return errors.Join(l.Close(), os.RemoveAll(l.dir)) }
