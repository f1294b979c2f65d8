package faults

import (
	"context"

	"github.com/plimsoll/plimsoll/framework/clusters"
)

func (a *action) planComponent(context.Context) ([]Target, error) {
	component, _ := a.Spec.component() // validated
	_, err := can[clusters.ComponentStopper](a)
	return []Target{{Name: string(component)}}, err
}

func (a *action) stopComponent(ctx context.Context) error {
	return a.switchComponent(ctx, clusters.ComponentStopper.StopComponent)
}

func (a *action) startComponent(ctx context.Context) error {
	return a.switchComponent(ctx, clusters.ComponentStopper.StartComponent)
}

func (a *action) switchComponent(ctx context.Context, flip func(clusters.ComponentStopper, context.Context, clusters.Component) error) error {
	stopper, err := can[clusters.ComponentStopper](a)
	if err != nil {
		return err
	}
	component, _ := a.Spec.component() // validated
	return flip(stopper, ctx, component)
}
