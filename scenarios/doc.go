// Package scenarios loads and runs scenario files, as the plimsoll command does.
//
// [Load] reads a file, or a bundled scenario by name, and checks all that it can without a cluster.
// [Run] gets the clusters, runs the steps, cleans up and returns the report. [Observe] measures
// without making load, and [Cleanup] finishes what a killed run could not.
package scenarios
