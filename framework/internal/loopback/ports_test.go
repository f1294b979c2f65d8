package loopback_test

import (
	"testing"

	"github.com/plimsoll/plimsoll/framework/internal/loopback"
)

// Of 500 ports that are merely picked at random, some all but surely are the same.
func TestAPortThatIsNotOpenYetIsNotGivenAgain(t *testing.T) {
	given := map[int]bool{}
	for range 500 {
		ports, err := loopback.FreePorts(1)
		if err != nil {
			t.Fatal(err)
		}
		if given[ports[0]] {
			t.Fatalf("port %d was given twice", ports[0])
		}
		given[ports[0]] = true
	}
}
