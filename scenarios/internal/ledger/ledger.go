// Package ledger records what a run is about to do, before the run does it,
// so that another process can undo it if the run is killed.
//
// The record is a file with one JSON entry on each line. Its field names are a format: records of every release must open.
package ledger

import (
	"encoding/json"
	"errors"
	"fmt"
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
	// ListsObjects says that the ledger has an entry for each object. The oldest ledgers have only kinds and namespaces.
	ListsObjects bool `json:"registers,omitempty"`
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

// entry is one line of the file.
type entry struct {
	Run     *Run     `json:"run,omitempty"`
	Cluster *Cluster `json:"cluster,omitempty"`

	// On names the cluster that the rest of this block is about.
	On    string       `json:"on,omitempty"`
	Scope *sweep.Scope `json:"scope,omitempty"`
	// ClockOffset comes with a Scope. The server's clock is at least this far ahead of the run's.
	ClockOffset *time.Duration `json:"clockOffset,omitempty"`
	// CreateBegun and CreateEnded name an object, as NAMESPACE/NAME. A create that succeeded ends with a UID.
	CreateBegun string    `json:"claim,omitempty"`
	CreateEnded string    `json:"settled,omitempty"`
	UID         types.UID `json:"uid,omitempty"`
	// Command is when an exec step's command ran. It replaces an earlier entry with the same start.
	Command *objects.Period `json:"command,omitempty"`
	// Process says that a process step has started its program.
	Process bool `json:"process,omitempty"`
	// ByProcess is the UID of an object that such a program created.
	ByProcess types.UID `json:"byProcess,omitempty"`

	Fault *Fault `json:"fault,omitempty"`
	// Undone is the number of a fault.
	Undone int `json:"undone,omitempty"`
}

// Ledger is one run's record. It is locked for as long as it is open, and safe for concurrent use.
type Ledger struct {
	dir  string
	lock *flock.Flock
	file *os.File

	mu sync.Mutex
	// writeErr is the first failure to write. No entry may follow a line that is half written.
	writeErr    error
	run         Run
	clusters    []Cluster
	inventories map[string]*inventory
	faults      []Fault
	lastFault   int
}

func newLedger(dir string) *Ledger {
	return &Ledger{dir: dir, inventories: map[string]*inventory{}}
}

// InMemory returns a ledger that does not outlive the process.
func InMemory(run Run) *Ledger {
	run.ListsObjects = true
	l := newLedger("")
	l.run = run
	return l
}

// Create starts a run's ledger in its own folder under root.
func Create(root string, run Run) (*Ledger, error) {
	run.ListsObjects = true
	l := newLedger(filepath.Join(root, run.ID))
	if err := os.MkdirAll(l.dir, 0o700); err != nil {
		return nil, err
	}
	if err := l.createFile(run); err != nil {
		return nil, errors.Join(err, l.Remove())
	}
	return l, nil
}

func (l *Ledger) createFile(run Run) (err error) {
	l.lock = flock.New(filepath.Join(l.dir, lockName))
	if err := l.lock.Lock(); err != nil {
		return err
	}
	l.file, err = os.OpenFile(filepath.Join(l.dir, fileName), os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	return l.record(entry{Run: &run})
}

// Dir is a private folder that is removed with the ledger. It is empty for a ledger in memory.
func (l *Ledger) Dir() string { return l.dir }

// Run says whose ledger this is.
func (l *Ledger) Run() Run { return l.run }

// AddCluster records a cluster of the run, in place of any earlier record of that name.
func (l *Ledger) AddCluster(cluster Cluster) error {
	return l.record(entry{Cluster: &cluster})
}

// Clusters returns the run's clusters.
func (l *Ledger) Clusters() []Cluster {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.clusters)
}

// RecordFault records a fault that is about to act, and returns the fault's number.
func (l *Ledger) RecordFault(cluster string, plan any) (int, error) {
	data, err := json.Marshal(plan)
	if err != nil {
		return 0, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	number := l.lastFault + 1
	return number, l.recordLocked(entry{Fault: &Fault{Number: number, Cluster: cluster, Plan: data}})
}

// RecordUndo records that a fault is over.
func (l *Ledger) RecordUndo(number int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	undone := entry{Undone: number}
	if err := l.recordLocked(undone); err != nil {
		l.apply(undone) // at worst, a later clean-up undoes the fault a second time
	}
}

// Faults returns the faults that have not been undone, oldest first.
func (l *Ledger) Faults() []Fault {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.faults)
}

// record writes an entry to the file, and then applies it.
func (l *Ledger) record(e entry) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.recordLocked(e)
}

func (l *Ledger) recordLocked(e entry) error {
	if l.file != nil && l.writeErr == nil {
		// The encoder makes one write of the line. No fsync is needed, as the page cache outlives a killed process.
		if err := json.NewEncoder(l.file).Encode(e); err != nil {
			l.writeErr = fmt.Errorf("cannot record the run's changes for clean-up: %w", err)
		}
	}
	if l.writeErr != nil {
		return l.writeErr
	}
	l.apply(e)
	return nil
}

// apply changes the ledger in memory.
func (l *Ledger) apply(e entry) {
	switch {
	case e.Run != nil:
		l.run = *e.Run
	case e.Cluster != nil:
		l.clusters = slices.DeleteFunc(l.clusters, func(c Cluster) bool { return c.Spec.Name == e.Cluster.Spec.Name })
		l.clusters = append(l.clusters, *e.Cluster)
	case e.Fault != nil:
		l.faults = append(l.faults, *e.Fault)
		l.lastFault = e.Fault.Number
	case e.Undone != 0:
		l.faults = slices.DeleteFunc(l.faults, func(f Fault) bool { return f.Number == e.Undone })
	default:
		l.inventoryOf(e.On).apply(e)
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
