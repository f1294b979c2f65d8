// Package framework is the contract between a measurement and the cluster that it measures.
//
// A [Measurement] is started with an [Env], which owns every watch and timer. It takes
// a [Loop] from the Env, subscribes with [Watch], and keeps its state in plain fields:
// the loop runs one handler at a time. At Gather it calls [Loop.Settle] or [Loop.CatchUp],
// so that no verdict rests on a stale view. [Define] gives it a name in scenario files.
package framework
