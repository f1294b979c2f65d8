package conditions_test

import (
	"context"
	"fmt"
	"log"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/measurements/conditions"
)

func Example() {
	var env *framework.Env // from framework.NewEnv

	databases := conditions.New(conditions.Config{APIVersion: "example.com/v1", Kind: "Database", FailedCondition: "Degraded"})
	if err := databases.Start(context.Background(), env); err != nil {
		log.Fatal(err)
	}
	// Create databases here. Gather waits until each is Ready or Degraded.
	fmt.Println(databases.Gather(context.Background()))
}

func ExampleConfig_Validate() {
	config := conditions.Config{APIVersion: "example.com/v1", Kind: "Database", Condition: "Available=yes"}
	fmt.Println(config.Validate())
	// Output: condition "Available=yes" is not of the form Type=Status, with a status of True, False or Unknown
}
