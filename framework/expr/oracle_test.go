package expr

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/hack/testobjects"
	"github.com/plimsoll/plimsoll/internal/errs"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

// answer is what a rule gives for an update.
type answer string

const (
	isTrue  answer = "true"
	isFalse answer = "false"
	isError answer = "an error"
)

// trial is a series of updates to one object, each judged by the API server under every rule.
type trial struct {
	group string
	rules []string
	// versions are the object's, as a watch has shown them, and schema is the one that the watch had for them.
	versions []runtime.Object
	schema   []byte
	// answers are the API server's, by update and rule. Update i leads from version i to the next.
	answers [][]answer
}

func TestRulesGiveWhatTheAPIServerGives(t *testing.T) {
	t.Parallel()
	trial := runTrial(t, 1, 130, 16)
	sets := trial.compile(t)
	for _, difference := range trial.differences(sets, trial.schema) {
		t.Error(difference)
	}

	counts := map[answer]int{}
	for _, answers := range trial.answers {
		for _, given := range answers {
			counts[given]++
		}
	}
	if counts[isTrue] < 500 || counts[isFalse] < 500 || counts[isError] < 100 {
		t.Errorf("the pairs are too much alike to show anything: %v", counts)
	}

	for _, fault := range [][2]string{{`"number"`, `"integer"`}, {`"set"`, `"atomic"`}, {`"map"`, `"atomic"`}, {`"date-time"`, `""`}, {`"byte"`, `""`}} {
		wrong := bytes.ReplaceAll(trial.schema, []byte(fault[0]), []byte(fault[1]))
		if len(trial.differences(sets, wrong)) == 0 {
			t.Errorf("to read %s as %s made no difference", fault[0], fault[1])
		}
	}
}

func runTrial(t *testing.T, seed uint64, rules, updates int) *trial {
	cluster := testcluster.Shared(t)
	client := testobjects.NewClient(t, cluster.Config())
	g := generator{rand.New(rand.NewPCG(seed, 0))}
	tr := &trial{group: fmt.Sprintf("seed%d.example.com", seed), rules: g.rules(rules)}
	client.DefineWithSchema(tr.group, "Sample", tr.schemaWithRules(t))
	watcher := fold.New("Versions", struct{}{}, tr)
	env, err := framework.NewEnv(cluster.Config(), framework.EnvOptions{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(env.Close)
	if err := watcher.Start(t.Context(), env); err != nil {
		t.Fatal(err)
	}

	object := testobjects.Custom(tr.group, "Sample", "default", "sample-1", 0)
	object.Object["spec"] = g.spec()
	resource := client.Resource(object)
	object, err = resource.Create(t.Context(), object, metav1.CreateOptions{})
	for i := 0; i < updates && err == nil; i++ {
		object.Object["spec"] = g.spec()
		judged := object.DeepCopy()
		judged.Object["judged"] = true
		_, refusal := resource.Update(t.Context(), judged, metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}})
		tr.answers = append(tr.answers, answersIn(t, refusal, len(tr.rules)))
		object, err = resource.Update(t.Context(), object, metav1.UpdateOptions{})
	}
	if err != nil {
		t.Fatal(err)
	}
	if _, err := watcher.Gather(t.Context()); err != nil {
		t.Fatal(err)
	}
	if len(tr.versions) != updates+1 {
		t.Fatalf("the watch showed %d versions after %d updates", len(tr.versions), updates)
	}
	return tr
}

// schemaWithRules has the rules apply only to an object that is marked as judged, so that any other can be stored.
func (tr *trial) schemaWithRules(t *testing.T) string {
	text, err := os.ReadFile("testdata/sample.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var validations []map[string]string
	for i, rule := range tr.rules {
		validations = append(validations, map[string]string{"rule": "!has(self.judged) || (" + rule + ")", "message": fmt.Sprint("#", i)})
	}
	rules, err := yaml.Marshal(map[string]any{"x-kubernetes-validations": validations})
	if err != nil {
		t.Fatal(err)
	}
	return string(text) + string(rules)
}

// ruleInCause finds a rule's message in a cause of a refusal. The server puts an evaluation's error before the message.
var ruleInCause = regexp.MustCompile(`(rule: )?#(\d+)$`)

func answersIn(t *testing.T, refusal error, rules int) []answer {
	answers := slices.Repeat([]answer{isTrue}, rules)
	if refusal == nil {
		return answers
	}
	status, isStatus := errs.As[*apierrors.StatusError](refusal)
	if !isStatus || !apierrors.IsInvalid(refusal) {
		t.Fatal(refusal)
	}
	for _, cause := range status.ErrStatus.Details.Causes {
		match := ruleInCause.FindStringSubmatch(cause.Message)
		if match == nil {
			t.Fatalf("the object was refused by no rule: %s", cause.Message)
		}
		rule, _ := strconv.Atoi(match[2])
		answers[rule] = isFalse
		if match[1] != "" {
			answers[rule] = isError
		}
	}
	return answers
}

func (tr *trial) Attach(sources *fold.Sources, _ struct{}) error {
	type version struct {
		object runtime.Object
		schema []byte
	}
	view := framework.NewViewWithSchema(func(schema []byte) func(runtime.Object) version {
		return func(object runtime.Object) version { return version{object, schema} }
	})
	fold.Watch(sources, view, framework.Query{APIVersion: tr.group + "/v1", Kind: "Sample"}, func(c fold.Change[version]) {
		tr.versions = append(tr.versions, c.New.Value.object)
		tr.schema = c.New.Value.schema
	})
	return nil
}

func (*trial) Write(*fold.Sheet, struct{}) {}

// compile gives each rule a set of its own, so that no rule reads a field that was kept only for another.
func (tr *trial) compile(t *testing.T) (sets []*Set) {
	for _, rule := range tr.rules {
		set := NewSet(tr.group+"/v1", "Sample")
		set.Predicate(strings.NewReplacer("oldSelf", oldObjectName, "self", objectName).Replace(rule), "rule")
		if set.Err() != nil {
			t.Fatalf("%s: %v", rule, set.Err())
		}
		sets = append(sets, set)
	}
	return sets
}

// differences describes the first update on which each rule, evaluated under a schema, differs from the API server's.
func (tr *trial) differences(sets []*Set, openAPI []byte) (differences []string) {
	schema, err := customSchema(openAPI)
	if err != nil {
		return []string{err.Error()}
	}
	for r, set := range sets {
		rule := set.exprs[0]
		types := &typing{schema: schema, mistakes: []error{rule.checkComparisons(schema)}}
		before := set.snapshot(tr.versions[0], types)
		for u, answers := range tr.answers {
			after := set.snapshot(tr.versions[u+1], types)
			pair := Pair{New: &after, Old: &before}
			holds, err := rule.Holds(pair)
			given := answer(strconv.FormatBool(holds))
			if err != nil {
				given = isError
			}
			if given != answers[r] {
				differences = append(differences, fmt.Sprintf("%s\ngave %s (%v), and %s in the API server, with %s", rule.text, given, err, answers[r], rule.Values(pair)))
				break
			}
			before = after
		}
	}
	return differences
}
