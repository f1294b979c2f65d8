package ledger

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"

	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func written(t *testing.T) (root string, l *Ledger) {
	t.Helper()
	root = t.TempDir()
	l, err := Create(root, Run{ID: "a", Scenario: "smoke"})
	must(t, err)
	t.Cleanup(func() { l.Close() })
	must(t, l.RecordObject("main", objects.Namespaces, &objects.Meta{Name: "shop", UID: "1"}))
	for range 1000 {
		must(t, l.Register("main", false).BeginCreate(objects.ServiceAccounts, "shop", "a"))
	}
	for _, plan := range []string{"first", "second"} {
		_, err = l.RecordFault("main", plan)
		must(t, err)
	}
	l.RecordUndo(1)
	return root, l
}

func TestAnotherProcessSeesWhatIsOutstanding(t *testing.T) {
	root, first := written(t)
	if _, err := Open(root, "a"); !errors.Is(err, errRunning) {
		t.Errorf("opening a live run's ledger gave %v", err)
	}
	if runs, err := Ended(root); len(runs) != 0 || err != nil {
		t.Errorf("a live run is listed: %v, %v", runs, err)
	}
	must(t, first.Close())
	if runs, err := Ended(root); len(runs) != 1 || runs[0].Scenario != "smoke" || err != nil {
		t.Errorf("got %v, %v", runs, err)
	}

	second, err := Open(root, "a")
	must(t, err)
	scopes, faults := second.Scopes("main"), second.Faults()
	if len(scopes) != 2 || scopes[0].Made["shop"] != "1" || !reflect.DeepEqual(scopes, first.Scopes("main")) {
		t.Errorf("scopes: %+v", scopes)
	}
	if len(faults) != 1 || string(faults[0].Plan) != `"second"` {
		t.Errorf("faults: %+v", faults)
	}
	must(t, second.Remove())
	if _, err := Open(root, "a"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("opening a removed ledger gave %v", err)
	}
}

func TestListingDisturbsNeitherARunNorACleanUp(t *testing.T) {
	root := t.TempDir()
	listing, stop := context.WithCancel(t.Context())
	var lister sync.WaitGroup
	defer lister.Wait()
	defer stop()
	lister.Go(func() {
		for listing.Err() == nil {
			if _, err := Ended(root); err != nil {
				t.Error(err)
			}
		}
	})
	for range 300 {
		l, err := Create(root, Run{ID: "a"})
		must(t, err)
		must(t, l.Close())
		l, err = Open(root, "a")
		must(t, err)
		must(t, l.Remove())
	}
}

func TestALedgerCutAnywhereCanBeReadAndAddedTo(t *testing.T) {
	root, l := written(t)
	must(t, l.Close())
	path := filepath.Join(root, "a", fileName)
	whole, err := os.ReadFile(path)
	must(t, err)
	if lines := strings.Count(string(whole), "\n"); lines != 6 {
		t.Fatalf("the file has %d lines, want 6", lines)
	}
	for length := range whole {
		must(t, os.WriteFile(path, whole[:length], 0o600))
		for range 2 {
			l, err := Open(root, "a")
			must(t, err)
			l.RecordUndo(2)
			must(t, l.Close())
		}
	}
}

func TestNothingIsDoneThatCouldNotBeRecorded(t *testing.T) {
	_, l := written(t)
	must(t, l.file.Close())
	for range 2 {
		if err := l.Register("main", true).BeginCreate(objects.Nodes, "", "a"); err == nil {
			t.Error("an unrecorded create was allowed")
		}
	}
	if _, err := l.RecordFault("main", "third"); err == nil || len(l.Faults()) != 1 {
		t.Errorf("an unrecorded fault was allowed: %v", l.Faults())
	}
}
