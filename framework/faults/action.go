package faults

import (
	"context"
	"fmt"
	"math"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/internal/kube"
)

const (
	// callLimit bounds Plan, Apply and Undo when the caller's context does not end sooner.
	callLimit = 5 * time.Minute
	// parallelTargets is high, as a cancelled CI job has only seconds in which to undo a fault on many nodes.
	parallelTargets = 64
)

// action is a fault, with the clients that one call of Plan, Apply or Undo needs.
type action struct {
	*Fault
	behavior behavior
	cluster  clusters.Cluster
	api      *kube.Client
	core     corev1client.CoreV1Interface
}

// on checks the fault's spec against a cluster, and calls do.
func (f *Fault) on(ctx context.Context, cluster clusters.Cluster, do func(context.Context, *action) error) error {
	if err := f.Spec.Validate(); err != nil {
		return err
	}
	if err := Supported(f.Spec, cluster.Info().Provider); err != nil {
		return err
	}
	api, err := kube.New(cluster.Config(), kube.Options{})
	if err != nil {
		return err
	}
	defer api.Close()
	core, err := kube.Typed(api, corev1client.NewForConfigAndClient)
	if err != nil {
		return err
	}
	behavior, _ := behaviorOf(f.Spec.Type) // validated above
	ctx, cancel := context.WithTimeout(ctx, callLimit+f.Spec.drainLimit())
	defer cancel()
	return do(ctx, &action{Fault: f, behavior: behavior, cluster: cluster, api: api, core: core})
}

// forEachTarget works on the targets side by side, and returns the first error. A failure does not stop the other targets.
func (a *action) forEachTarget(do func(Target) error) error {
	var group errgroup.Group
	group.SetLimit(parallelTargets)
	for _, target := range a.Targets {
		group.Go(func() error {
			if err := do(target); err != nil {
				return fmt.Errorf("%s: %w", target.Name, err)
			}
			return nil
		})
	}
	return group.Wait()
}

func (s Spec) listOptions() metav1.ListOptions {
	options := metav1.ListOptions{LabelSelector: s.selector()}
	if s.Name != "" {
		options.FieldSelector = fields.OneTermEqualSelector("metadata.name", s.Name).String()
	}
	return options
}

// choose takes from the front of the candidates as many as the spec asks for. An error calls the candidates what.
func choose[T any](s Spec, candidates []T, what string) ([]T, error) {
	if s.Namespace != "" {
		what += " in " + s.Namespace
	}
	switch {
	case s.Name != "":
		what += fmt.Sprintf(" named %q", s.Name)
	case s.selector() != "":
		what += fmt.Sprintf(" matching %q", s.selector())
	}
	switch {
	case len(candidates) == 0:
		return nil, fmt.Errorf("found no %s", what)
	case s.Count > len(candidates):
		return nil, fmt.Errorf("count is %d, but the number of %s is %d", s.Count, what, len(candidates))
	case s.Count > 0:
		return candidates[:s.Count], nil
	case s.Fraction > 0:
		const slack = 1e-9 // 0.07 * 100 is a little over 7
		return candidates[:max(1, int(math.Ceil(s.Fraction*float64(len(candidates))-slack)))], nil
	}
	return candidates, nil
}

// clusterAs returns the cluster as the optional interface that the fault needs.
func clusterAs[T any](a *action) (T, error) {
	able, ok := a.cluster.(T)
	if !ok {
		info := a.cluster.Info()
		return able, fmt.Errorf("%s cluster %s cannot have this fault", info.Provider, info.Name)
	}
	return able, nil
}

// unlessGone drops the error of a delete whose object is no longer there, or has been replaced by one with another UID.
func unlessGone(err error) error {
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}
