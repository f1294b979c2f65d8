package runner_test

import (
	"context"
	"flag"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/internal/times"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios"
)

// readerFlag makes the test binary a process under test, which makes one request.
const readerFlag = "-as-reader"

// reader is the step that starts that process.
const reader = "- process: {name: reader, command: [$(PLIMSOLL), " + readerFlag + "]}\n"

func TestMain(m *testing.M) {
	if slices.Contains(os.Args, readerFlag) {
		log.Fatal(readOnce())
	}
	_ = flag.Set("test.parallel", "16") // the tests mostly wait; the command line still overrides this
	testcluster.Main(m)
}

func readOnce() error {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return err
	}
	if _, err := discovery.NewDiscoveryClientForConfigOrDie(config).ServerVersion(); err != nil {
		return err
	}
	return times.Wait(context.Background(), time.Hour)
}

// head starts a strict scenario in a namespace that is there already, which spares the five seconds of deleting one.
const head = `apiVersion: plimsoll/v1
name: test
namespace: {prefix: $P, enableExistingNamespaces: true}
tuningSets: [{name: fast, parallelismLimitedLoad: {parallelismLimit: 8}}]
`

const configMap = "{apiVersion: v1, kind: ConfigMap, metadata: {name: x}, data: {n: '{{DefaultParam .N 0}}'}}"

// bench is one test's place on the shared cluster. In its files $P stands for a prefix of its own, and $NS for $P-1.
type bench struct {
	*testing.T
	cluster    clusters.Cluster
	client     dynamic.Interface
	prefix, ns string
	dir        string
	options    scenarios.RunOptions
	methods    []framework.Method
	// probes are called by the measurement Probe, by its identifier.
	probes map[string]func()
}

func newBench(t *testing.T) *bench {
	t.Parallel()
	return newBenchAlone(t)
}

// newBenchAlone is for a test whose load must keep its rate. A load that ends a second late does not pass,
// and beside the parallel tests one request can take that long.
func newBenchAlone(t *testing.T) *bench {
	b := &bench{T: t, cluster: testcluster.Shared(t), dir: t.TempDir(), probes: map[string]func(){}}
	b.client = dynamic.NewForConfigOrDie(b.cluster.Config())
	b.prefix = testcluster.Namespace(t, b.cluster)
	b.ns = b.prefix + "-1"
	b.create("v1/namespaces", "", "{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}")
	b.options = scenarios.RunOptions{Cluster: b.cluster, Provider: clusters.Options{CacheDir: t.TempDir()}, Log: func(line string) { t.Log(line) }}
	b.methods = append(scenarios.Methods(), framework.Define(framework.Method{Name: "Probe", SingleCall: true},
		func(c probeConfig) probe { return probe(b.probes[c.Name]) }))
	b.write("cm.yaml", configMap)
	return b
}

type probeConfig struct {
	Name string `json:"name"`
}

// probe lets a test look at the cluster, or change it, between two steps.
type probe func()

func (probe) Start(context.Context, *framework.Env) error { return nil }

func (p probe) Gather(context.Context) (reports.Result, error) {
	p()
	return reports.Result{Verdict: reports.Pass}, nil
}

// probe returns a step that calls f.
func (b *bench) probe(f func()) string {
	name := "p" + strings.Repeat("x", len(b.probes))
	b.probes[name] = f
	return "- measurements: [{method: Probe, params: {name: " + name + "}}]\n"
}

func (b *bench) expand(text string) string {
	return strings.NewReplacer("$NS", b.ns, "$P", b.prefix).Replace(text)
}

func (b *bench) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *bench) write(name, text string) string {
	b.Helper()
	path := filepath.Join(b.dir, name)
	b.must(os.WriteFile(path, []byte(b.expand(text)), 0o600))
	return path
}

func (b *bench) load(text string, set ...string) *scenarios.Scenario {
	b.Helper()
	scenario, err := scenarios.Load(b.write("scenario.yaml", text), scenarios.LoadOptions{Methods: b.methods, Set: set})
	b.must(err)
	return scenario
}

// run runs a scenario, and checks its verdict and that the reason holds each of the given parts.
func (b *bench) run(text string, want reports.Verdict, parts ...string) *reports.Report {
	b.Helper()
	report, err := scenarios.Run(b.Context(), b.load(text), b.options)
	b.must(err)
	if report.Verdict != want {
		b.Fatalf("got %s (%s), want %s", report.Verdict, report.Reason, want)
	}
	b.mentions(report.Reason, parts...)
	return report
}

func (b *bench) mentions(text string, parts ...string) {
	b.Helper()
	for _, part := range parts {
		if !strings.Contains(text, b.expand(part)) {
			b.Errorf("%q does not mention %q", text, b.expand(part))
		}
	}
}

// resource takes a path such as apps/v1/deployments.
func (b *bench) resource(path, namespace string) dynamic.ResourceInterface {
	cut := strings.LastIndex(path, "/")
	version, _ := schema.ParseGroupVersion(b.expand(path[:cut]))
	return b.client.Resource(version.WithResource(path[cut+1:])).Namespace(b.expand(namespace))
}

func (b *bench) create(path, namespace, manifest string) *unstructured.Unstructured {
	b.Helper()
	object := &unstructured.Unstructured{}
	b.must(yaml.Unmarshal([]byte(b.expand(manifest)), object))
	created, err := b.resource(path, namespace).Create(b.Context(), object, metav1.CreateOptions{})
	b.must(err)
	return created
}

// get returns nil for an object that is not there.
func (b *bench) get(path, namespace, name string) *unstructured.Unstructured {
	b.Helper()
	object, err := b.resource(path, namespace).Get(b.Context(), b.expand(name), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	b.must(err)
	return object
}

// holds checks the objects in $NS, as NAME=VALUE with the value at a field's path, in order of name.
func (b *bench) holds(path, field, want string) {
	b.Helper()
	list, err := b.resource(path, b.ns).List(b.Context(), metav1.ListOptions{FieldSelector: "metadata.name!=kube-root-ca.crt"})
	b.must(err)
	var got []string
	for _, item := range list.Items {
		value, _, _ := unstructured.NestedFieldNoCopy(item.Object, strings.Split(field, ".")...)
		text, _ := yaml.Marshal(value)
		got = append(got, item.GetName()+"="+strings.Trim(string(text), "\"\n"))
	}
	if strings.Join(got, " ") != want {
		b.Errorf("%s: got %q, want %q", path, got, want)
	}
}

// reached is a cluster that is reached with another configuration.
type reached struct {
	clusters.Cluster
	config *rest.Config
}

func (r reached) Config() *rest.Config { return rest.CopyConfig(r.config) }

// phase returns a step with one phase of one template in $NS.
func phase(replicas, basename, template, more string) string {
	return "- phases: [{namespaceRange: {min: 1, max: 1}, replicasPerNamespace: " + replicas + ", tuningSet: fast, objectBundle: [{basename: " +
		basename + ", objectTemplatePath: " + template + more + "}]}]\n"
}

const geese = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: geese.$P.example.com}
spec:
  group: $P.example.com
  scope: Namespaced
  names: {kind: Goose, plural: geese}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec: {type: object, properties: {replicas: {type: integer}}}
          status: {type: object, properties: {replicas: {type: integer}}}
`
