package causes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/plimsoll/plimsoll/framework/internal/hub"
)

// cluster answers each list of a kind with all its objects, which are written as YAML. What it lacks is forbidden.
type cluster struct {
	kinds    map[string][]string
	cutShort bool
	requests int
}

func (c *cluster) Get(_ context.Context, key hub.Key, _ string, into any) error {
	c.requests++
	items, ok := c.kinds[key.Kind]
	if !ok || key.Name != "" {
		return errors.New("403 Forbidden")
	}
	var more string
	if c.cutShort {
		more = "continue: more"
	}
	data, err := yaml.YAMLToJSON(fmt.Appendf(nil, "{metadata: {%s}, items: [%s]}", more, strings.Join(items, ",")))
	if err != nil {
		panic(err)
	}
	return json.Unmarshal(data, into)
}

// item spells an object in the namespace shop. Its owner is "Kind/name", or empty.
func item(name, owner, fields string) string {
	var refs string
	if kind, ownerName, ok := strings.Cut(owner, "/"); ok {
		refs = fmt.Sprintf("{apiVersion: v1, kind: %s, name: %s}", kind, ownerName)
	}
	return fmt.Sprintf("{metadata: {namespace: shop, name: %[1]s, uid: %[1]s, ownerReferences: [%s]}, %s}", name, refs, fields)
}

func warning(kind, name, reason, at string) string {
	return fmt.Sprintf("{metadata: {name: %[2]s.%[4]s}, involvedObject: {kind: %[1]s, namespace: shop, name: %[2]s, uid: %[2]s}, reason: %[3]s, message: at %[4]s, lastTimestamp: '%[4]s'}", kind, name, reason, at)
}

const unschedulable = `status: {conditions: [{type: PodScheduled, status: "False", message: no room}]}`

func TestExplain(t *testing.T) {
	app := Ref{"v1", "App", "shop", "app"}
	many := func(n int, owner, fields string) (items []string) {
		for i := range n {
			items = append(items, item(fmt.Sprintf("web-%02d", i), owner, fields))
		}
		return items
	}
	plain := []string{item("app", "", "")}
	for name, c := range map[string]struct {
		kinds   map[string][]string
		suspect Ref
		said    string
		want    []string
	}{
		"grouped, without a stranger's": {
			map[string][]string{"App": plain, "Middle": {item("middle", "App/app", "")}, "Pod": append(many(12, "Middle/middle", unschedulable), item("other", "", unschedulable))},
			app, "shop/app", []string{"12 pods unschedulable: no room (shop/web-00, shop/web-01, and 10 more)"},
		},
		"said already":     {map[string][]string{"App": plain, "Pod": many(2, "App/app", unschedulable)}, app, "shop/app: no room", nil},
		"nothing readable": {nil, app, "", []string{"held up by App shop/app"}},
		"from an owner, the pod's own first": {
			map[string][]string{
				"App": {item("app", "", `spec: {replicas: many}, status: {conditions: [{type: Ready, status: true}, {type: Degraded, status: "True", reason: NoLicence}]}`)},
				"Pod": many(1, "App/app", "status: {containerStatuses: [{state: {waiting: {reason: ErrImagePull, message: no such tag}}}]}"),
			},
			Ref{"v1", "Pod", "shop", "web-00"}, "", []string{"pod shop/web-00 not ready: ErrImagePull: no such tag", "App shop/app with Degraded=True: NoLicence"},
		},
		"a symptom, only if nothing else": {
			map[string][]string{"App": {item("app", "", `status: {conditions: [{type: Ready, status: "False", message: waiting}]}`)}, "Pod": many(1, "App/app", unschedulable)},
			app, "shop/app", []string{"pod shop/web-00 unschedulable: no room"},
		},
		"the last warning": {
			map[string][]string{"App": plain, "Pod": many(1, "App/app", ""), "Event": {warning("Pod", "web-00", "FailedMount", "2"), warning("Pod", "web-00", "Unhealthy", "1")}},
			app, "shop/app", []string{"pod shop/web-00 with the warning FailedMount: at 2"},
		},
		"warnings of what has recovered": {
			map[string][]string{
				"App": plain, "Pod": many(1, "App/app", `status: {conditions: [{type: Ready, status: "True"}]}`),
				"StatefulSet": {item("db", "App/app", "spec: {replicas: 1}, status: {replicas: 1}")},
				"Event":       {warning("Pod", "web-00", "FailedMount", "1"), warning("StatefulSet", "db", "FailedCreate", "1")},
			},
			app, "shop/app", nil,
		},
		"owners in a circle": {
			map[string][]string{"App": {item("app", "App/app", ""), item("a", "App/b", ""), item("b", "App/a", "")}, "Pod": many(1, "App/a", unschedulable)},
			app, "shop/app", nil,
		},
	} {
		t.Run(name, func(t *testing.T) {
			if got := Explain(t.Context(), &cluster{kinds: c.kinds}, nil, Suspects{Objects: []Ref{c.suspect}}).LinesAfter(c.said); !slices.Equal(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestTheSearchIsBounded(t *testing.T) {
	c := &cluster{cutShort: true, kinds: map[string][]string{"ReplicaSet": nil}}
	var suspects Suspects
	for i := range 100 {
		name := fmt.Sprint("web-", i)
		c.kinds["Pod"] = append(c.kinds["Pod"], item(name, "ReplicaSet/"+name, unschedulable))
		suspects.Objects = append(suspects.Objects, Ref{"v1", "Pod", "shop", name}, Ref{"v1", "Pod", fmt.Sprint("shop-", i), name})
	}
	lines := Explain(t.Context(), c, nil, suspects).LinesAfter("")
	if len(lines) != 1 || !strings.HasPrefix(lines[0], "at least 100 pods unschedulable") || c.requests > namespacesSearched*mostRequests {
		t.Errorf("%d requests gave %q", c.requests, lines)
	}
	c.requests = 0
	if lines := Explain(t.Context(), c, nil, Suspects{}).LinesAfter(""); len(lines)+c.requests > 0 {
		t.Errorf("with no suspect, %d requests gave %q", c.requests, lines)
	}
}
