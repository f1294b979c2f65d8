// Package kind holds the tests that drive the plimsoll command against real kind clusters.
// Run them with `make test-kind`.
package kind
