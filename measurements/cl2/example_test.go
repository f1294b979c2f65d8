package cl2_test

import (
	"fmt"

	"github.com/plimsoll/plimsoll/measurements/cl2"
)

// A Method that is known but never measured says why.
func ExampleMethods() {
	for _, method := range cl2.Methods() {
		if method.Name == "NegLatency" {
			fmt.Println(method.Name, "is skipped:", method.Skip)
		}
	}
	// Output: NegLatency is skipped: it needs a cloud provider
}
