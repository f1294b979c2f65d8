// Package reports is the model of what a run found: verdicts, metrics,
// expectations and the report that holds them. It knows nothing of Kubernetes.
//
// Lengths of time are in seconds. A metric with no evidence is left out, never zero.
package reports
