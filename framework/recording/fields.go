package recording

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/plimsoll/plimsoll/internal/wording"
)

const mostFieldsTold, longestValue = 8, 120

// noise are the keys that change with every write, or repeat what an entry's own time says.
var noise = []string{"resourceVersion", "managedFields", "lastTransitionTime", "lastUpdateTime", "lastProbeTime", "lastHeartbeatTime"}

var mayBeSecret = regexp.MustCompile(`(?i)\.(env|args|command|annotations)\b|password|token|secret`)

// fields are an object's values, by path.
type fields map[string]string

func fieldsOf(object *unstructured.Unstructured) fields {
	f := fields{}
	f.add("", object.Object)
	return f
}

func (f fields) add(path string, value any) {
	switch value := value.(type) {
	case nil:
	case map[string]any:
		for key, child := range value {
			if !slices.Contains(noise, key) {
				f.add(strings.TrimPrefix(path+"."+key, "."), child)
			}
		}
	case []any:
		for i, child := range value {
			item, _ := child.(map[string]any)
			kind, _ := item["type"].(string)
			name, _ := item["name"].(string)
			if at := path + "[" + cmp.Or(kind, name, strconv.Itoa(i)) + "]"; kind != "" && item["status"] != nil {
				f[at] = condition(item)
			} else {
				f.add(at, child)
			}
		}
	default:
		f[path] = fmt.Sprint(value)
	}
}

func condition(item map[string]any) string {
	reason, _ := item["reason"].(string)
	message, _ := item["message"].(string)
	if why := strings.Trim(reason+": "+message, ": "); why != "" {
		return fmt.Sprintf("%v (%s)", item["status"], why)
	}
	return fmt.Sprint(item["status"])
}

// milestones keeps what tells how far an object has come.
func (f fields) milestones() fields {
	kept := maps.Clone(f)
	maps.DeleteFunc(kept, func(path, _ string) bool {
		return !strings.HasPrefix(path, "status.conditions") &&
			!slices.Contains([]string{"status.phase", "spec.nodeName", "spec.replicas", "metadata.deletionTimestamp"}, path)
	})
	return kept
}

// since spells the difference from an earlier version, milestones first.
func (f fields) since(before fields, discreet bool) string {
	all := fields{}
	maps.Copy(all, before)
	maps.Copy(all, f)
	first := slices.Sorted(maps.Keys(all.milestones()))
	var told []string
	for _, path := range append(first, slices.Sorted(maps.Keys(all))...) {
		old, had := before[path]
		now, has := f[path]
		_, untold := all[path]
		switch {
		case !untold || had == has && old == now:
		case !has:
			told = append(told, path+" removed")
		case discreet && mayBeSecret.MatchString(path):
			told = append(told, path+" changed")
		case !had:
			told = append(told, fmt.Sprintf("%s=%.*s", path, longestValue, now))
		default:
			told = append(told, fmt.Sprintf("%s: %.*s → %.*s", path, longestValue, old, longestValue, now))
		}
		delete(all, path)
	}
	return wording.Some(told, mostFieldsTold, "; ")
}
