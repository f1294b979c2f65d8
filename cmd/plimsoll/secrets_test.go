//go:build unix

package main

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/reports"
)

// Each way in has a secret of its own. None is known by its look alone.
const (
	inVariable       = "variable7canary"
	inPlainVariable  = "neutral7canary"
	inOverrides      = "overrides7canary"
	inCL2Environment = "cl2env7canary"
	inEnvironment    = "inherited7canary"
	inManifest       = "manifest7canary"
	inTemplate       = "template7canary"
	inURL            = "address7canary"
	inCommandOutput  = "printed7canary"
	inServerReply    = "reply7canary"
	inWatchedPod     = "pod7canary"
	inWatchedSecret  = "watched7canary"
	// control is no secret, and goes the same ways. A search that misses it proves nothing.
	control = "ordinaryword"
)

func plantedSecrets() []string {
	return []string{
		inVariable, inPlainVariable, inOverrides, inCL2Environment, inEnvironment, inManifest, inTemplate, inURL,
		inCommandOutput, inServerReply, inWatchedPod, inWatchedSecret,
	}
}

// leakSearch runs commands, and keeps all that they print or write.
type leakSearch struct {
	*desk
	// inputs are the files that the test wrote. Every other file is the program's.
	inputs map[string]bool
	// printed is what each command printed.
	printed map[string][]byte
}

func newLeakSearch(d *desk, files map[string]string) *leakSearch {
	s := &leakSearch{desk: d, inputs: map[string]bool{"k": true, "overrides.yaml": true}, printed: map[string][]byte{}}
	d.write("overrides.yaml", "DATABASE: {host: db, password: "+inOverrides+"}\n")
	for name, text := range files {
		d.write(name, text)
		s.inputs[name] = true
	}
	return s
}

func (s *leakSearch) run(code int, args ...string) {
	s.Helper()
	environment := []string{"CL2_DB_PASSWORD=" + inCL2Environment, "CI_JOB_TOKEN=" + inEnvironment, s.self()}
	p := s.launch("env", append(environment, args...)...).ends(code)
	s.printed[fmt.Sprintf("output %d (%s)", len(s.printed)+1, args[0])] = append(p.stdout.Bytes(), p.stderr.Bytes()...)
}

// outputs returns all that was printed or written, unpacked, by its place. It walks the folder, so it knows of no file by name.
func (s *leakSearch) outputs() map[string][]byte {
	all := maps.Clone(s.printed)
	s.must(filepath.WalkDir(s.dir, func(path string, entry fs.DirEntry, err error) error {
		name, _ := filepath.Rel(s.dir, path)
		if err != nil || !entry.Type().IsRegular() || s.inputs[name] {
			return err
		}
		data, err := os.ReadFile(path)
		if err == nil {
			data, err = unpacked(data)
		}
		all[name] = append(data, name...)
		return err
	}))
	return all
}

func unpacked(data []byte) ([]byte, error) {
	switch {
	case bytes.HasPrefix(data, []byte("\x28\xb5\x2f\xfd")):
		decoder, err := zstd.NewReader(nil)
		if err != nil {
			return nil, err
		}
		defer decoder.Close()
		return decoder.DecodeAll(data, nil)
	case bytes.HasPrefix(data, []byte("\x1f\x8b")):
		decoder, err := gzip.NewReader(bytes.NewReader(data))
		if err != nil {
			return nil, err
		}
		return io.ReadAll(decoder)
	}
	return data, nil
}

// placesOf names the outputs that hold a text, as it is or in base64 at any offset.
func placesOf(text string, outputs map[string][]byte) (places []string) {
	forms := []string{text}
	for offset := range 3 {
		wholeGroups := text[offset:][:(len(text)-offset)/3*3]
		forms = append(forms, base64.StdEncoding.EncodeToString([]byte(wholeGroups)))
	}
	for _, place := range slices.Sorted(maps.Keys(outputs)) {
		if slices.ContainsFunc(forms, func(form string) bool { return bytes.Contains(outputs[place], []byte(form)) }) {
			places = append(places, place)
		}
	}
	return places
}

// expectNoSecret also checks that the control is found in each of the places.
func (s *leakSearch) expectNoSecret(controlPlaces ...string) {
	s.Helper()
	outputs := s.outputs()
	for _, secret := range plantedSecrets() {
		if places := placesOf(secret, outputs); len(places) > 0 {
			s.Errorf("%s is in %q", secret, places)
		}
	}
	NewWithT(s).Expect(placesOf(control, outputs)).To(ContainElements(controlPlaces))
}

func variableFlags() []string {
	return []string{"--set", "DB_PASSWORD=" + inVariable, "--set", "EXTRA=" + inPlainVariable, "--overrides", "overrides.yaml"}
}

func TestTheSearchForLeaksFindsThem(t *testing.T) {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, _ = packer.Write([]byte(strings.Repeat(inVariable, 20)))
	s := newLeakSearch(newDesk(t), nil)
	s.must(packer.Close())
	s.must(os.MkdirAll(s.path("new/folder"), 0o700))
	s.write("new/folder/packed", packed.String())
	s.write("encoded", base64.StdEncoding.EncodeToString([]byte("a"+inVariable+"b")))
	s.write("clean", "(withheld)")
	NewWithT(t).Expect(placesOf(inVariable, s.outputs())).To(ConsistOf("encoded", "new/folder/packed"))
}

const leakyScenario = strict + `namespace: {prefix: $PREFIX, enableExistingNamespaces: true}
record: [{apiVersion: v1, kind: Secret, namespace: $PREFIX-1}, {apiVersion: batch/v1, kind: Job, namespace: $PREFIX-1}]
measurements:
- method: Invariant
  identifier: env
  params:
    apiVersion: v1
    kind: Pod
    namespace: $PREFIX-1
    rule: object.spec.containers.all(c, c.?env.orValue([]).all(e, e.?value.orValue("") == ""))
- method: ObjectCount
  identifier: pods
  params: {apiVersion: v1, kind: Pod, namespace: $PREFIX-1, where: 'object.spec.containers.all(c, c.image == "pause")'}
- method: Scrape
  params: {url: "http://$SERVER/metrics?token=` + inURL + `", metrics: [sessions]}
steps:
- apply: {path: secret.yaml}
- process:
    name: app
    command: [sh, -c, 'echo "$A" $0 ` + control + `; cat "$KUBECONFIG"; exec sleep 600', "{{.DB_PASSWORD}}"]
    env: {A: "{{.EXTRA}}"}
- exec:
    command: |
      set -ex
      env; cat secret.yaml "$KUBECONFIG" reply.txt
      printf 'user:%s' "$B" | base64
      printf %s "$B" | cut -c -5 | tr -d '\n'; sleep 0.1; printf %s "$B" | cut -c 6-
    env: {A: "{{.EXTRA}}", B: "{{.DATABASE.password}}", C: "{{.CL2_DB_PASSWORD}}", D: ` + control + `}
- measurements: [{method: Exec, params: {command: [echo, $CI_JOB_TOKEN, "{{.DB_PASSWORD}}"]}}]
{{range StringSplit "first,second"}}
- apply:
    manifest:
      apiVersion: batch/v1
      kind: Job
      metadata: {name: migrate, annotations: {note: "{{$.DB_PASSWORD}}"}}
      spec:
        suspend: true
        template:
          spec:
            restartPolicy: Never
            containers:
            - {name: {{.}}, image: pause, args: [` + control + `, "{{$.DB_PASSWORD}}"], env: [{name: PW, value: "{{$.CL2_DB_PASSWORD}}"}]}
{{end}}
teardown:
- exec: {command: 'echo "$A"; exit 1', env: {A: "{{.EXTRA}}"}}
`

// plantInCluster makes somebody else's pod and Secret, and a Warning that quotes the pod's password.
func (s *leakSearch) plantInCluster(namespace string) {
	ctx, meta := s.Context(), metav1.ObjectMeta{Name: "theirs"}
	_, err := s.core.Secrets(namespace).Create(ctx, &corev1.Secret{
		ObjectMeta: meta, StringData: map[string]string{"a": inWatchedSecret},
	}, metav1.CreateOptions{})
	s.must(err)
	meta.Annotations = map[string]string{
		corev1.LastAppliedConfigAnnotation: `{"env":[{"name":"DB_PASSWORD","value":"` + inWatchedPod + `"}]}`,
	}
	testcluster.Eventually(s, func() error {
		_, err := s.core.Pods(namespace).Create(ctx, &corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Name: "c", Image: "pause", Args: []string{"--token", inWatchedPod}, Env: []corev1.EnvVar{{Name: "DB_PASSWORD", Value: inWatchedPod}},
		}}}}, metav1.CreateOptions{})
		return err // until the namespace has its ServiceAccount
	})
	_, err = s.core.Events(namespace).Create(ctx, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: "theirs"}, Type: corev1.EventTypeWarning, Reason: "Failed",
		InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: namespace, Name: "theirs"},
		Message:        "cannot reach postgres://app:" + inWatchedPod + "@db as " + inCL2Environment,
	}, metav1.CreateOptions{})
	s.must(err)
}

func TestNoSecretLeavesARun(t *testing.T) {
	d := newDesk(t).withCluster()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, "# TYPE sessions gauge\nsessions{api_key=%q,user=%q,kind=%q} 7\n", inServerReply, inVariable, control)
	}))
	t.Cleanup(server.Close)
	prefix := d.namespace()
	s := newLeakSearch(d, map[string]string{
		"s.yaml":      strings.NewReplacer("$PREFIX", prefix, "$SERVER", server.Listener.Addr().String()).Replace(leakyScenario),
		"secret.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: ours}, stringData: {a: " + inManifest + "}}",
		"reply.txt":   "< Authorization: Bearer " + inCommandOutput + "\n",
	})
	s.plantInCluster(prefix + "-1")

	run := append([]string{"run", "s.yaml", "--kubeconfig", "k", "--record", "on"}, variableFlags()...)
	s.run(1, append(run, "--report-dir", "out")...)
	s.run(1, append(run, "--report-dir", "verbose", "--verbose", "--repeat", "2")...)
	s.run(0, append([]string{"render", "s.yaml"}, variableFlags()...)...)
	s.run(0, append([]string{"validate", "s.yaml"}, variableFlags()...)...)
	s.run(1, "replay", "out", "--report-dir", "replayed")
	s.run(0, "history", "out", "Pod/theirs")
	s.run(0, "history", "out", "Job/migrate", "-o", "json")
	s.expectNoSecret("out/recording.zst", "out/report.json", "out/process-app-0.log", "out/exec-1-sh.log", "output 3 (render)")

	g, outputs := NewWithT(t), s.outputs()
	kubeconfig, err := clientcmd.BuildConfigFromFlags("", d.path("k"))
	d.must(err)
	lineOfKey := strings.Split(string(kubeconfig.KeyData), "\n")[1]
	g.Expect(placesOf(lineOfKey, outputs)).To(BeEmpty())
	for name := range outputs {
		if strings.HasSuffix(name, ".log") || strings.HasSuffix(name, ".zst") {
			g.Expect(os.Stat(d.path(name))).To(HaveField("Mode()", fs.FileMode(0o600)), name)
		}
	}

	// The results are whole, and the replay gives the same.
	live, replayed := d.report("out"), d.report("replayed")
	g.Expect(live.Reason).To(ContainSubstring("field is immutable"))
	g.Expect(live.Measurements).To(ContainElement(And(
		HaveField("Identifier", "env"), HaveField("Verdict", reports.Fail), HaveField("Reason", ContainSubstring(prefix+"-1/theirs")))))
	g.Expect(replayed.Measurements).To(HaveLen(len(live.Measurements)))
	for i, result := range live.Measurements {
		g.Expect(replayed.Measurements[i]).To(And(HaveField("Verdict", result.Verdict), HaveField("Metrics", result.Metrics)))
		isKept := strings.Contains(strings.Join(replayed.Measurements[i].Notes, " "), "not replayed")
		g.Expect(isKept).To(Equal(result.Identifier != "pods"), "%s %s", result.Method, replayed.Measurements[i].Notes)
	}
}

const leakyConfig = `name: leak
namespace: {prefix: $PREFIX}
tuningSets: [{name: q, qpsLoad: {qps: 10}}]
steps:
- name: ` + control + `
  phases:
  - namespaceRange: {min: 1, max: 1}
    replicasPerNamespace: 1
    tuningSet: q
    objectBundle:
    - basename: db
      objectTemplatePath: template.yaml
      templateFillMap: {A: {{.CL2_DB_PASSWORD}}, B: {{.DATABASE.password}}, C: ` + inTemplate + `}
`

func TestNoSecretLeavesARunWithClusterLoader2sFlags(t *testing.T) {
	d := newDesk(t).withCluster()
	s := newLeakSearch(d, map[string]string{
		"config.yaml":   strings.ReplaceAll(leakyConfig, "$PREFIX", d.namespace()+"-cl2"),
		"template.yaml": "apiVersion: v1\nkind: Secret\nmetadata: {name: {{.Name}}}\nstringData: {a: {{.A}}, b: {{.B}}, c: {{.C}}}\n",
	})
	s.run(0, "--testconfig=config.yaml", "--testoverrides=overrides.yaml", "--kubeconfig=k", "--report-dir=out")
	s.expectNoSecret("out/generatedConfig_leak.yaml")
}

func TestNoSecretLeavesASearch(t *testing.T) {
	s := newLeakSearch(newDesk(t).withCluster(), map[string]string{
		"s.yaml": strict + countsLeases + `steps:
- name: ` + control + `
  exec: {command: 'echo "$A $B"; test {{.N}} -lt 2', env: {A: "{{.DB_PASSWORD}}", B: "{{.EXTRA}} {{.DATABASE.password}}"}}`,
	})
	s.run(0, append([]string{"search", "s.yaml", "--vary", "N=1..2", "--confirm", "1", "--kubeconfig", "k", "--report-dir", "out"}, variableFlags()...)...)
	s.expectNoSecret("out/trial-1/report.json")
}

func TestNoSecretLeavesAnObservedCommand(t *testing.T) {
	s := newLeakSearch(newDesk(t).withCluster(), map[string]string{"s.yaml": strict + countsLeases})
	s.run(0, "observe", "s.yaml", "--kubeconfig", "k", "--report-dir", "out", "--",
		"sh", "-c", `echo "$1" `+control, "--password", inVariable)
	s.expectNoSecret("out/exec-1-sh.log")
}

func TestNoSecretIsInAnErrorAboutAFile(t *testing.T) {
	const secret = "apply: {manifest: {apiVersion: v1, kind: Secret, metadata: {name: a}, "
	files := map[string]string{}
	for i, step := range []string{
		`sleep: "{{.DB_PASSWORD}} {{.CL2_DB_PASSWORD}} ` + control + `"`,
		`sleep: {{AddInt .DATABASE.password 1}}s`,
		`{{.DB_PASSWORD}}: 1`,
		secret + `data: {a: "{{.EXTRA}}!"}}}`,
		secret + `stringData: ` + inManifest + `}}`,
		`measurements: [{method: Scrape, params: {url: "ftp://me:` + inURL + `@db", metrics: [a]}}]`,
		`exec: {command: [a], env: {A: "{{.EXTRA}}"}, timeout: "{{.EXTRA}}"}`,
	} {
		files[fmt.Sprintf("%d.yaml", i)] = strict + "steps:\n- " + step
	}
	s := newLeakSearch(newDesk(t), files)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		s.run(2, append([]string{"validate", name}, variableFlags()...)...)
	}
	s.run(2, "validate", "0.yaml", "--set", "DB_PASSWORD:"+inVariable)
	s.expectNoSecret("output 1 (validate)")
}
