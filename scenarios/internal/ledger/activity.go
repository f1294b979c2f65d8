package ledger

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/sweep"
)

// commandLease is how far ahead the record of a running command reaches. The record is renewed while the command runs.
// A command dies with the run, so after a kill its record ends this much too late at most.
const commandLease = 5 * time.Second

// RecordCommand records that a command starts which may create objects on a cluster. Call ended once the command has ended.
func (l *Ledger) RecordCommand(cluster string) (ended func()) {
	from := time.Now()
	recordEndIn := func(d time.Duration) {
		// Without the entry, clean-up takes the command's objects for somebody else's, and spares them.
		_ = l.record(entry{On: cluster, Command: &objects.Period{From: from, Until: time.Now().Add(d)}})
	}
	recordEndIn(commandLease)

	running, stop := context.WithCancel(context.Background())
	var renewals sync.WaitGroup
	renewals.Go(func() {
		_ = wait.PollUntilContextCancel(running, commandLease, false, func(context.Context) (bool, error) { // it ends only by stop
			recordEndIn(commandLease)
			return false, nil
		})
	})
	return func() {
		stop()
		renewals.Wait()
		recordEndIn(0)
	}
}

// RecordProcess records that a process starts which may create objects on a cluster.
func (l *Ledger) RecordProcess(cluster string) error {
	return l.record(entry{On: cluster, Process: true})
}

// RecordProcessObject records that one of the run's processes has created an object.
func (l *Ledger) RecordProcessObject(cluster string, uid types.UID) {
	_ = l.record(entry{On: cluster, ByProcess: uid}) // without the entry, clean-up goes by the object's field managers
}

// activity returns what the run has set going on the cluster, in the server's time.
func (v *inventory) activity() objects.Activity {
	activity := objects.Activity{
		Programs: v.hasProcess || len(v.commands) > 0 || slices.ContainsFunc(v.scopes, setsProgramsGoing),
	}
	offset := ptr.Deref(v.clockOffset, 0)
	for from, until := range v.commands {
		activity.Commands = append(activity.Commands, objects.Period{From: from.Add(offset), Until: until.Add(offset)})
	}
	return activity
}

// setsProgramsGoing reports whether a scope's objects let pods write to the API, or give an operator work.
func setsProgramsGoing(scope *sweep.Scope) bool {
	kind := &scope.Resource
	return kind.Kind == "RoleBinding" || kind.Kind == "ClusterRoleBinding" || kind.IsCustom()
}
