package faults

import (
	"context"

	"github.com/plimsoll/plimsoll/framework/clusters"
)

func (a *action) planComponent(context.Context) ([]Target, error) {
	component, _ := a.Spec.component() // validated
	_, err := clusterAs[clusters.ComponentStopper](a)
	return []Target{{Name: string(component)}}, err
}

func (a *action) stopComponent(ctx context.Context) error {
	stopper, err := clusterAs[clusters.ComponentStopper](a)
	if err != nil {
		return err
	}
	component, _ := a.Spec.component() // validated
	return stopper.StopComponent(ctx, component)
}

func (a *action) startComponent(ctx context.Context) error {
	stopper, err := clusterAs[clusters.ComponentStopper](a)
	if err != nil {
		return err
	}
	component, _ := a.Spec.component() // validated
	return stopper.StartComponent(ctx, component)
}
