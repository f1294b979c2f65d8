package steps

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/plimsoll/plimsoll/internal/kube"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/source"
)

// MaxNamespaces is the most namespaces that a scenario makes, or a phase acts in.
const MaxNamespaces = 100_000

const serviceAccountTimeout = 30 * time.Second

// Namespaces says which namespaces the run makes: Prefix-1 to Prefix-Number, on every cluster.
type Namespaces struct {
	Number         int           `json:"number"                      default:"1" doc:"How many namespaces to make."`
	Prefix         string        `json:"prefix"                      doc:"They are named PREFIX-1, PREFIX-2 and so on. Default: test- and six random characters."`
	Delete         bool          `json:"deleteAutomanagedNamespaces" render:"always" doc:"Delete them after the run. Default: true."`
	EnableExisting bool          `json:"enableExistingNamespaces"    doc:"Use a namespace that exists already. Clean-up leaves it, unless another run made it and this run is the last to use it."`
	DeleteTimeout  time.Duration `json:"deleteNamespaceTimeout"      default:"10m" doc:"How long to wait until they are gone."`
	DeleteStale    bool          `json:"deleteStaleNamespaces"       doc:"Ignored, with a warning."`
}

// Names lists the namespaces.
func (n Namespaces) Names() []string { return numbered(n.Prefix, 1, n.Number) }

func numbered(prefix string, first, last int) []string {
	var names []string
	for i := first; i <= last; i++ {
		names = append(names, prefix+"-"+strconv.Itoa(i))
	}
	return names
}

// Check fills in the defaults. The seed chooses the prefix if the file does not.
func (n *Namespaces) Check(r *source.Reader, at Position, seed int64) {
	const letters = "abcdefghijklmnopqrstuvwxyz0123456789"
	if n.Number < 0 || n.Number > MaxNamespaces {
		r.Failf(at, "the number of namespaces, %d, is not between 0 and the limit of %d", n.Number, MaxNamespaces)
	}
	if n.Prefix == "" {
		random := rand.New(rand.NewPCG(uint64(seed), 1))
		n.Prefix = "test-"
		for range 6 {
			n.Prefix += string(letters[random.IntN(len(letters))])
		}
		r.RandomPrefix = n.Prefix
	}
	r.CheckName(at, "namespace", numbered(n.Prefix, n.Number, n.Number)[0], validation.IsDNS1123Label)
	n.DeleteTimeout = cmp.Or(n.DeleteTimeout, 10*time.Minute)
	if n.DeleteStale {
		r.Warn(at.Errorf("deleteStaleNamespaces is ignored, as they may be another run's: use plimsoll cleanup"))
	}
}

// Do makes the namespaces on one cluster.
func (n Namespaces) Do(ctx context.Context, r *Run) error {
	names := n.Names()
	err := forAll(ctx, names, func(ctx context.Context, name string) error { return n.makeOne(ctx, r, name) })
	if err == nil {
		awaitServiceAccounts(ctx, r, names)
	}
	return err
}

func (n Namespaces) makeOne(ctx context.Context, r *Run, name string) error {
	if n.EnableExisting {
		// Looking first lets a run that may not create namespaces use those that it was given.
		usable, err := useExisting(ctx, r, name)
		if usable || err != nil {
			return err
		}
	}
	made, err := r.Client.Create(ctx, objects.Namespaces, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
	switch {
	case err == nil:
		return r.Ledger.RecordObject(r.Name, objects.Namespaces, made)
	case errors.Is(err, objects.ErrForeign):
		return n.handleTakenName(ctx, r, name, err)
	}
	return err
}

// useExisting reports whether a namespace is there to be used. A namespace that cannot be read is left to the create.
func useExisting(ctx context.Context, r *Run, name string) (bool, error) {
	live, _ := r.Client.Get(ctx, objects.Namespaces, "", name)
	if live == nil {
		return false, nil
	}
	err := r.Client.Sharing().Join(ctx, objects.Namespaces, live)
	return !isTerminating(live), err
}

// handleTakenName uses a namespace that the run could not create, if the scenario allows that. Otherwise it explains the refusal.
func (n Namespaces) handleTakenName(ctx context.Context, r *Run, name string, refusal error) error {
	live, err := r.Client.Get(ctx, objects.Namespaces, "", name)
	if err != nil {
		return refusal
	}
	otherRun := live.Labels[objects.RunLabel]
	switch {
	case isTerminating(live):
		return fmt.Errorf("namespace %s is still being deleted", name)
	case n.EnableExisting:
		return r.Client.Sharing().Join(ctx, objects.Namespaces, live)
	case otherRun != "":
		return fmt.Errorf("%w: it belongs to run %s, which plimsoll cleanup removes once it has ended", refusal, otherRun)
	}
	return fmt.Errorf("%w: choose another prefix, or set namespace.enableExistingNamespaces", refusal)
}

// awaitServiceAccounts waits for each namespace's default ServiceAccount, without which its pods are refused.
func awaitServiceAccounts(ctx context.Context, r *Run, namespaces []string) {
	err := forAll(ctx, namespaces, func(ctx context.Context, namespace string) error {
		ctx, cancel := context.WithTimeout(ctx, serviceAccountTimeout)
		defer cancel()
		_, err := r.Client.Await(ctx, objects.ServiceAccounts, namespace, objects.Selector{Name: "default"},
			func(present objects.Present) bool { return len(present) > 0 })
		return err
	})
	// A run that has no right to watch ServiceAccounts relies on the retries of its pods' creates.
	if err != nil && ctx.Err() == nil && !kube.Denied(err) {
		r.Warnf("a new namespace on cluster %s got no default ServiceAccount within %s: is the controller manager running?",
			r.Name, serviceAccountTimeout)
	}
}
