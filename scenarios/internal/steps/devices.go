package steps

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/internal/dra"
	"github.com/plimsoll/plimsoll/internal/kube"
	"github.com/plimsoll/plimsoll/reports"
)

// ExpectDevices names the drivers of a cluster's node groups. A cluster that exists already gets no groups,
// so it must have devices of each driver by itself.
type ExpectDevices []string

// Do implements [Action].
func (drivers ExpectDevices) Do(ctx context.Context, r *Run) error {
	slices, err := readSlices(ctx, r)
	if err != nil {
		return err
	}
	for _, driver := range drivers {
		if len(slices[driver]) == 0 {
			return cannotRun(fmt.Errorf("cluster %s has no devices of %s, and only the simulated nodes of a new cluster can be given them: "+
				"use the local cluster, give cluster up the same --node-group, or install the driver", r.Name, driver))
		}
	}
	return nil
}

// cannotRun marks an error as saying that the cluster lacks what the scenario needs, and not that it failed a test.
func cannotRun(err error) error { return VerdictError{Verdict: reports.Inconclusive, Err: err} }

// readSlices returns the metadata of the cluster's ResourceSlices, by driver.
func readSlices(ctx context.Context, r *Run) (map[string][]metav1.ObjectMeta, error) {
	kind, err := r.Client.Kinds().Find(ctx, dra.APIVersion, dra.Slices.Kind)
	if errors.Is(err, kube.ErrNotServed) {
		return nil, cannotRun(fmt.Errorf("%s, and cluster %s does not serve it", dra.Requirement, r.Name))
	}
	if err != nil {
		return nil, err
	}
	var list struct {
		Items []struct {
			Metadata metav1.ObjectMeta
			Spec     struct{ Driver string }
		}
	}
	if err := r.Client.Read(ctx, kind, "", "", &list); err != nil {
		return nil, err
	}
	byDriver := map[string][]metav1.ObjectMeta{}
	for _, slice := range list.Items {
		byDriver[slice.Spec.Driver] = append(byDriver[slice.Spec.Driver], slice.Metadata)
	}
	return byDriver, nil
}
