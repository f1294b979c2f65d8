// Package resilience holds the tests that put a misbehaving proxy between Plimsoll
// and a real API server, and check every result against the cluster's true history.
package resilience
