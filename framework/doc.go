// Package framework is the contract between a measurement, the cluster that it measures, and a scenario that names it.
//
// A [Measurement] is started with an [Env], which stands for one cluster and owns every watch and background task.
// Gather then gives a result. A [Method] describes a measurement to scenario files: its name, its metrics and its params.
// [Method.Bind] decodes and checks those params once, into [Params].
//
// Write a measurement that watches or polls the cluster as a fold, with package framework/fold. It selects objects
// with a [Query], keeps the fields that a [View] names, and is right across gaps in its evidence.
// A check that needs no history, such as one of a file, can be a type with its own Start and Gather. [Define] names it.
package framework
