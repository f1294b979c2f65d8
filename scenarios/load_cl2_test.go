//go:build cl2

package scenarios

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/plimsoll/plimsoll/framework/clusters"
)

// referenceDir holds ClusterLoader2's public configs, and its own expansion of them.
func referenceDir(t *testing.T, below string) string {
	dir := os.Getenv("PLIMSOLL_CL2_DIR")
	if dir == "" {
		t.Fatal("PLIMSOLL_CL2_DIR is not set")
	}
	return filepath.Join(dir, below)
}

func TestRenderMatchesClusterLoader2(t *testing.T) {
	t.Parallel()
	files, _ := filepath.Glob(referenceDir(t, "expected/*.yaml"))
	if len(files) == 0 {
		t.Fatal("there are no expected files")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			parts := strings.Split(filepath.Base(file), ".")
			nodes, _ := strconv.Atoi(parts[1])
			var want, got map[string]any
			text, err := os.ReadFile(file)
			if err != nil || yaml.Unmarshal(text, &want) != nil {
				t.Fatalf("cannot read it: %v", err)
			}
			scenario, err := Load(referenceDir(t, "configs/"+parts[0]+"/config.yaml"), LoadOptions{Cluster: clusters.Spec{Nodes: nodes}})
			if err != nil {
				t.Fatal(err)
			}
			if text, err = scenario.Render("json"); err != nil || json.Unmarshal(text, &got) != nil {
				t.Fatalf("cannot render it: %v", err)
			}
			if diff := cmp.Diff(comparableForm(want), comparableForm(got)); diff != "" {
				t.Errorf("(-ClusterLoader2 +Plimsoll):\n%s", diff)
			}
		})
	}
}

var generatedPrefix = regexp.MustCompile(`^test-[a-z0-9]{6}$`)

// comparableForm lower-cases the schema's keys, drops its zero values and spells its durations in nanoseconds.
// Params and fill maps stay exactly as they are.
func comparableForm(value any) any {
	switch v := value.(type) {
	case []any:
		var list []any
		for _, item := range v {
			list = append(list, comparableForm(item))
		}
		if len(list) > 0 {
			return list
		}
	case map[string]any:
		entries := map[string]any{}
		for key, item := range v {
			key = strings.ToLower(key)
			if free, ok := item.(map[string]any); ok && len(free) > 0 && (key == "params" || key == "templatefillmap") {
				entries[key] = free
			} else if item = comparableForm(item); item != nil {
				entries[key] = item
			}
		}
		if len(entries) > 0 {
			return entries
		}
	case string:
		if d, err := time.ParseDuration(v); err == nil {
			return comparableForm(float64(d))
		} else if v != "" {
			return generatedPrefix.ReplaceAllString(v, "generated")
		}
	default:
		if v != false && v != 0.0 {
			return v
		}
	}
	return nil
}

func TestEveryPublicConfigLoads(t *testing.T) {
	t.Parallel()
	topLevel, loaded := regexp.MustCompile(`(?m)^name:`), 0
	err := filepath.WalkDir(referenceDir(t, "configs"), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := os.ReadFile(path)
		if err != nil || !topLevel.Match(text) || strings.Contains(filepath.ToSlash(path), "/modules/") {
			return err
		}
		loaded++
		_, err = Load(path, LoadOptions{Cluster: clusters.Spec{Nodes: 100}})
		if entry.Name() == "config-custom-schd-sample.yaml" { // it names a template that is not there
			if err == nil || !strings.Contains(err.Error(), "deployment-sample.yaml: no such file") {
				t.Errorf("%s: got %v", path, err)
			}
		} else if err != nil {
			t.Error(err)
		}
		return nil
	})
	if err != nil || loaded == 0 {
		t.Fatalf("loaded %d configs: %v", loaded, err)
	}
}

func TestTheLoadConfigLoadsWithEachOfItsSwitches(t *testing.T) {
	t.Parallel()
	config, options := referenceDir(t, "configs/load/config.yaml"), LoadOptions{Cluster: clusters.Spec{Nodes: 100}}
	plain, err := Load(config, options)
	if err != nil {
		t.Fatal(err)
	}
	for name, fallback := range plain.plan.Variables {
		if on, err := strconv.ParseBool(fallback); err == nil && len(fallback) > 1 {
			options.Set = []string{name + "=" + strconv.FormatBool(!on)}
			if _, err := Load(config, options); err != nil {
				t.Errorf("%s: %v", options.Set, err)
			}
		}
	}
}
