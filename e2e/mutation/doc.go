// Package mutation tests that no ordinary slip turns a failing scenario into a passing one.
//
// It takes a failing scenario for each method and each kind of step, as a strict file and as a ClusterLoader2 file.
// It makes one slip at a time in the measurements, the variables and the flags, and runs the result, which is called
// a mutant. No mutant may exit 0, unless the list in survivors_test.go says why that is right.
//
// go test runs a sample, and the soak tag runs every mutant. These variables change a run:
//
//	PLIMSOLL_MUTATION_SEED     picks the sample, and the letter that each misspelling changes (default 1)
//	PLIMSOLL_MUTATION_COUNT    the size of the sample
//	PLIMSOLL_MUTATION_ONLY     a regular expression for the names of the scenarios to mutate
//	PLIMSOLL_MUTATION_BINARY   a build of plimsoll to run, in place of the code in this tree
package mutation
