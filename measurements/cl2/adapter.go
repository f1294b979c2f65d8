package cl2

import (
	"slices"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/params"
)

// translator is a config of ClusterLoader2's that can be given as N, the config of one of Plimsoll's own methods.
type translator[N any] interface {
	translate() N
}

// adapter is a fold that runs one of Plimsoll's own folds with ClusterLoader2's params.
type adapter[C translator[N], N any] struct {
	native fold.Fold[N]
}

// adapt returns an adapter for the measurement that construct makes.
func adapt[C translator[N], N any](construct func(N) *fold.Measurement[N]) adapter[C, N] {
	var unused N // the fold gets its config from Attach
	return adapter[C, N]{construct(unused).Fold()}
}

func (a adapter[C, N]) Attach(sources *fold.Sources, config C) error {
	return a.native.Attach(sources, config.translate())
}

func (a adapter[C, N]) Write(sheet *fold.Sheet, config C) { a.native.Write(sheet, config.translate()) }

// adjustableAdapter is an adapter whose gathers take params.
type adjustableAdapter[C translator[N], N any] struct {
	adapter[C, N]
	params.Adjuster[C]
}

func adaptAdjustable[C translator[N], N any](construct func(N) *fold.Measurement[N]) adjustableAdapter[C, N] {
	return adjustableAdapter[C, N]{adapter: adapt[C](construct)}
}

// metricsOf returns the metrics of the named methods.
func metricsOf(methods []framework.Method, names ...string) (metrics []framework.MetricInfo) {
	for _, method := range methods {
		if slices.Contains(names, method.Name) {
			metrics = append(metrics, method.Metrics...)
		}
	}
	return metrics
}
