package resources_test

import (
	"fmt"

	"github.com/plimsoll/plimsoll/measurements/resources"
)

func ExampleConfig_Validate() {
	config := resources.Config{Namespace: "widgets", LabelSelector: "app=operator", Container: "manager"}
	fmt.Println(config.Validate())
	config.Period = -1
	fmt.Println(config.Validate())
	// Output:
	// <nil>
	// period is -1ns, but cannot be negative
}
