package cli

import (
	"testing"

	"github.com/plimsoll/plimsoll/hack/testcluster"
)

func TestMain(m *testing.M) { testcluster.Main(m) }
