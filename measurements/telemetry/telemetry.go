// Package telemetry reads what a program says of itself: its Prometheus metrics and its pprof profiles.
package telemetry

import (
	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/measurements/internal/scrape"
)

// Target is what is read. Set exactly one of Process, URL, Component and Pods, and Port for a process or pods.
type Target = scrape.Target

// Pods selects pods by Namespace and LabelSelector.
type Pods = scrape.Pods

// Methods describes Scrape and Profile to scenario files.
func Methods() []framework.Method { return []framework.Method{scrapeMethod(), profileMethod()} }
