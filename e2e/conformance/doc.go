// Package conformance holds the checks that every built-in method must pass. It runs them over the
// registry, and fails for a method that has no fixture: a method of the type fixtures with the same name.
package conformance
