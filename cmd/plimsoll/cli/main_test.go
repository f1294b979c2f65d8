package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/plimsoll/plimsoll/hack/testcluster"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

func wantFile(t *testing.T, pattern string, parts ...string) {
	t.Helper()
	files, _ := filepath.Glob(pattern)
	if len(files) == 0 {
		t.Fatalf("there is no %s", pattern)
	}
	text, _ := os.ReadFile(files[0])
	for _, part := range parts {
		if !strings.Contains(string(text), part) {
			t.Errorf("%s lacks %q:\n%s", files[0], part, text)
		}
	}
}
