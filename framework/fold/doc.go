// Package fold is the way to write a measurement that is right across gaps in its evidence.
//
// A [Fold] holds only the measurement's own logic. It attaches to [Sources], keeps its state in plain
// fields, and at a gather writes figures and rules on a [Sheet]. It does no I/O and reads no clock.
// The framework does the rest: it starts and ends the sources, waits, proves that the view is current,
// widens each figure by what its sources may have missed, and judges the rules.
//
// [Watch], [Poll], [Ask] and [Topic] bring in evidence. [Gauge], [Stopwatch] and [Episodes] sum it up in bounded memory.
// [Define] names a fold for scenario files, and [New] makes it a measurement for Go code.
package fold
