// Package scenarios is the Ginkgo suite that runs the bundled scenarios on real control planes. It exports nothing.
package scenarios
