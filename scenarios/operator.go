package scenarios

import "github.com/plimsoll/plimsoll/scenarios/internal/operator"

// OperatorOptions say where an operator's manifests, source and samples are, and where its scenario goes.
type OperatorOptions = operator.Options

// WrittenForOperator lists the files beside the scenario, and the variables without which it does not load.
type WrittenForOperator = operator.Written

// WriteForOperator saves a scenario that runs an operator as its manifests ship it. It replaces no file, and leaves none after an error.
func WriteForOperator(options OperatorOptions) (*WrittenForOperator, error) {
	return operator.Write(options)
}
