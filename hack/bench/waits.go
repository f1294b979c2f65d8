package main

import (
	"context"
	"errors"
	"slices"

	"github.com/plimsoll/plimsoll/reports"
)

// waits times each wait step from the event that made its last pod ready to the step's end.
func (b *bench) waits(ctx context.Context) error {
	return b.onFreshCluster(ctx, nodes, func(kubeconfig string) error {
		_, report, err := b.runPlimsoll(ctx, kubeconfig, "waits.yaml")
		if err != nil {
			return err
		}
		var delays []float64
		for _, result := range report.Measurements {
			step := report.Steps[slices.IndexFunc(report.Steps, func(s reports.Step) bool { return s.Name == result.Identifier })]
			ready := result.Series[slices.IndexFunc(result.Series, func(s reports.Series) bool { return s.Name == "ready" })]
			last := ready.Points[len(ready.Points)-1][1]
			event := ready.Points[slices.IndexFunc(ready.Points, func(p [2]float64) bool { return p[1] == last })][0]
			delays = append(delays, step.Started.Sub(ready.Started).Seconds()+step.Seconds-event)
		}
		slices.Sort(delays)
		if len(delays) == 0 {
			return errors.New("the report has no wait")
		}
		atMost("ms from an event to its step's end, p90", delays[(len(delays)*9+9)/10-1]*1000, 100)
		return nil
	})
}
