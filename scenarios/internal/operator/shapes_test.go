package operator_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/plimsoll/plimsoll/scenarios/internal/operator"
)

const plainManager = `{containers: [{name: manager, image: shop}]}`

func webhookFor(service, app string) string {
	return documents(
		`{apiVersion: v1, kind: Service, metadata: {name: `+service+`, namespace: shop}, spec: {selector: {app: `+app+`}, ports: [{port: 443, targetPort: 9444}]}}`,
		`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: `+service+`},
 webhooks: [{name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {caBundle: Cg==, service: {name: `+service+`, namespace: shop}}}]}`)
}

func TestTheProcessHasWhatTheContainerHas(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		objects []string
		want    string
	}{
		"a sidecar comes first": {
			[]string{deployment("a", `{containers: [{name: kube-rbac-proxy, args: ["--secure-listen-address=0.0.0.0:8443"]},
 {name: main, args: ["--metrics-addr=127.0.0.1:8080", --enable-leader-election, "--redis=localhost:6379"]}]}`)},
			`{command: [./bin/manager, "--metrics-addr=127.0.0.1:$(PORT_METRICS)", --enable-leader-election=false, "--redis=localhost:6379"]}`,
		},
		"another Deployment comes first, and the manager is in a List": {
			[]string{"Pulled: example.com/shop:1\nDigest: sha256:0", "# Source: empty\n", deployment("shop-operator-cache", `{containers: [{name: redis, args: [--save]}]}`),
				"{apiVersion: v1, kind: List, items: [" + deployment("shop-operator", `{serviceAccountName: sa, containers: [{name: a, args: [--fast]}]}`) + "]}"},
			`{command: [./bin/manager, --fast], serviceAccount: shop/sa}`,
		},
		"a shell starts it": {
			[]string{deployment("a", `{containers: [{name: a, command: [sh, -c], args: ["exec /manager --metrics-bind-address 0 --metrics-secure"]}]}`)},
			`{command: [./bin/manager, --metrics-bind-address, "127.0.0.1:$(PORT_METRICS)", --metrics-secure=false], ports: [metrics]}`,
		},
		"a shell with options, behind an init program": {
			[]string{deployment("a", `{containers: [{name: a, command: [tini, -g, --, bash, -euo, pipefail, -c, "A=1 exec env B=2 /manager --fast"]}]}`)},
			`{command: [./bin/manager, --fast], env: {A: "1", B: "2"}}`,
		},
		"a shell runs a file": {
			[]string{deployment("a", `{containers: [{name: a, command: [dumb-init, /bin/sh, /entry.sh, -c, a, --leader-elect=1]}]}`)},
			`{command: [./bin/manager, -c, a, --leader-elect=false]}`,
		},
		"the entry point is given a file": {
			[]string{deployment("a", `{containers: [{name: a, args: [/etc/a.yaml, --fast]}]}`)},
			`{command: [./bin/manager, /etc/a.yaml, --fast]}`,
		},
		"variables of every kind": {
			[]string{
				`{apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: shop}, data: {A: "no", B: "1", LISTEN: ":7000"}}`,
				deployment("a", `{containers: [{name: a, args: ["--level=$(X_B)", "--at=$(IP):7000", "--other=$(UNKNOWN)"], resources: {limits: {cpu: 1500m}},
 envFrom: [{prefix: X_, configMapRef: {name: c}}, {secretRef: {name: absent, optional: true}}],
 env: [{name: X_B, value: "2"}, {name: C, valueFrom: {configMapKeyRef: {name: c, key: B}}}, {name: KUBECONFIG, value: /x},
  {name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}, {name: APP, valueFrom: {fieldRef: {fieldPath: "metadata.labels['app']"}}},
  {name: GOMAXPROCS, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}]}]}`),
			},
			`{env: {X_A: "no", X_B: "2", X_LISTEN: "127.0.0.1:$(PORT_LISTENER_7000)", C: "1", IP: 127.0.0.1, APP: a, GOMAXPROCS: "2"},
 command: [./bin/manager, --level=2, "--at=127.0.0.1:$(PORT_LISTENER_7000)", "--other=$$(UNKNOWN)"]}`,
		},
		"a listener as a URL, and a variable that is named like the step's own": {
			[]string{deployment("a", `{containers: [{name: a, args: ["--serve=http://0.0.0.0:81/a", "--peer=http://db:82", "--at=:$(PORT_METRICS)"],
 env: [{name: PORT_METRICS, value: "8080"}]}]}`)},
			`{ports: [metrics, listener-81], command: [./bin/manager, "--serve=http://127.0.0.1:$(PORT_LISTENER_81)/a", "--peer=http://db:82",
 "--at=127.0.0.1:$(PORT_METRICS)"]}`,
		},
		"an installer's placeholders": {
			[]string{deployment("a", `{containers: [{name: a, args: ["--diagnostics=${AT:=:8443}", "--gates=A=${A:=true},B=${B:-false}"],
 ports: [{name: metrics, containerPort: 8443}]}]}`)},
			`{command: [./bin/manager, "--diagnostics=127.0.0.1:$(PORT_METRICS)", "--gates=A=true,B=false"]}`,
		},
		"a shell's syntax is text": {
			[]string{deployment("a", `{containers: [{name: a, args: ["--format=${HOME} ${A:-b}"]}]}`)},
			`{command: [./bin/manager, "--format=${HOME} ${A:-b}"]}`,
		},
		"ports that nothing moves": {
			[]string{webhookFor("hook", "a"), webhookFor("other", "a"),
				deployment("a", `{containers: [{name: a, ports: [{name: p, containerPort: 8081}], readinessProbe: {httpGet: {port: p, path: /ok}}}]}`)},
			`{ports: [webhook=9444, health=8081], ready: {port: health, path: /ok}, webhook: {service: shop/hook, port: webhook, otherServices: [shop/other]}}`,
		},
		"a certificate in a folder of its own": {
			[]string{webhookFor("hook", "a"), deployment("a", `{volumes: [{name: tls, secret: {secretName: tls}}, {name: tmp, emptyDir: {}}],
 containers: [{name: a, args: [--port=9444, --tls-key=/certs/key.pem, --tls-cert=/certs/cert.pem, --cache=/cache, --path=/certsy],
  volumeMounts: [{name: tls, mountPath: /certs}, {name: tmp, mountPath: /cache}]}]}`)},
			`{files: {cache/.keep: ""}, ports: [webhook], command: [./bin/manager, "--port=$(PORT_WEBHOOK)", "--tls-key=$(CERT_DIR)/tls.key",
 "--tls-cert=$(CERT_DIR)/tls.crt", "--cache=$(FILES_DIR)/cache", --path=/certsy]}`,
		},
		"the manager's configuration, by a relative path": {
			[]string{webhookFor("hook", "a"),
				`{apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: shop},
 data: {c.yaml: "apiVersion: v1 # old\nmetrics:\n  bindAddress: :8080\nleaderElection:\n  leaderElect: true\nnote: '{{ $(A) }}'\n"}}`,
				deployment("a", `{volumes: [{name: c, configMap: {name: c}}], containers: [{name: a, args: [--config=c.yaml],
 livenessProbe: {tcpSocket: {port: 8081}}, volumeMounts: [{name: c, mountPath: /c.yaml, subPath: c.yaml}]}]}`)},
			`
command: [./bin/manager, "--config=$(FILES_DIR)/c.yaml"]
files:
  c.yaml: |
    apiVersion: v1
    metrics:
      bindAddress: 127.0.0.1:$(PORT_METRICS)
    leaderElection:
      leaderElect: false
    note: '{{ $$(A) }}'
    health:
      healthProbeBindAddress: 127.0.0.1:$(PORT_HEALTH)
    webhook:
      host: 127.0.0.1
      port: $(PORT_WEBHOOK)
      certDir: $(CERT_DIR)
`,
		},
		"other formats, and a file with a password": {
			[]string{
				`{apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: shop}, data: {db.yaml: "password: hunter2x9",
 a.json: '{"metrics": {"host": "0.0.0.0", "port": 80}, "db": {"port": 5432}}', b.toml: "[health]\naddress = \"0.0.0.0:81\"\n"}}`,
				deployment("a", `{volumes: [{name: c, configMap: {name: c}}], containers: [{name: a, args: [/etc/a], command: [a], volumeMounts: [{name: c, mountPath: /etc/a}]}]}`)},
			`{filesFrom: {etc/a/db.yaml: {configMap: shop/c, key: db.yaml}}, files: {etc/a/b.toml: "[health]\naddress = \"127.0.0.1:$(PORT_HEALTH)\"\n",
 etc/a/a.json: "{\"metrics\": {\"host\": \"127.0.0.1\", \"port\": $(PORT_METRICS)}, \"db\": {\"port\": 5432}}\n"}}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := draft(t, bundle(c.objects...))
			d.Expect(d.questions).To(BeEmpty())
			d.Expect(d.steps("process")).To(ConsistOf(have(c.want)))
		})
	}
}

func TestAWorkloadThatServesTheWebhooksIsAProcessToo(t *testing.T) {
	t.Parallel()
	d := draft(t, bundle(webhookFor("hook", "shop-webhook"),
		deployment("shop-webhook", `{containers: [{name: manager, image: shop, args: [--port=9444]}]}`), deployment("shop", plainManager)))
	d.Expect(d.steps("process")).To(HaveExactElements(
		have(`{command: [./bin/manager, "--port=$(PORT_WEBHOOK)"], webhook: {service: shop/hook, port: webhook}}`),
		And(have(`{name: operator}`), Not(HaveKey("webhook")))))
}

func TestWhatNeedsAPodOrAnAddOnIsNotApplied(t *testing.T) {
	t.Parallel()
	d := draft(t, bundle(deployment("a", `{serviceAccountName: absent, containers: [{name: a}]}`), thingSample,
		`{apiVersion: batch/v1, kind: Job, metadata: {name: a, namespace: hooks, annotations: {helm.sh/hook: pre-install}}}`,
		`{apiVersion: monitoring.coreos.com/v1, kind: PodMonitor, metadata: {name: a}}`))
	d.Expect(d.steps("apply")).To(HaveExactElements(
		have(`{manifest: {apiVersion: v1, kind: Namespace, metadata: {name: shop}}}`),
		have(`{skipKinds: [Deployment, Job, PodMonitor, Thing]}`),
		have(`{manifest: {apiVersion: v1, kind: ServiceAccount, metadata: {name: absent, namespace: shop}}}`),
		have(`{skipKinds: [CustomResourceDefinition, Deployment, Job, PodMonitor]}`)))
}

func TestPodsStayPendingForAnOperatorThatEntersThem(t *testing.T) {
	t.Parallel()
	for resource, want := range map[string]time.Duration{"pods": 0, "pods/exec": 24 * time.Hour} {
		d := draft(t, bundle(deployment("a", plainManager),
			`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: a}, rules: [{apiGroups: [""], resources: [`+resource+`], verbs: [create]}]}`,
			`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: a},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: a}, subjects: [{kind: ServiceAccount, name: default, namespace: shop}]}`))
		scenario, err := d.load()
		d.Expect(err).NotTo(HaveOccurred())
		d.Expect(scenario.Clusters()[0].PodStartupDelay).To(Equal(want))
		d.Expect(d.steps("process")).To(ConsistOf(have(`{serviceAccount: shop/default}`)))
	}
}

func TestWhatIsNotKnownIsAskedFor(t *testing.T) {
	t.Parallel()
	project := bundle(`{apiVersion: v1, kind: ConfigMap, metadata: {name: rules, namespace: shop}, data: {a: b}}`,
		`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.a.b}, spec: {group: a.b, service: {name: a, namespace: shop}}}`,
		deployment("a", `{volumes: [{name: rules, configMap: {name: rules}}, {name: cloud, secret: {secretName: cloud}}],
 containers: [{name: a, args: [--api-token=t0ps3cret, --auth-token, -t0ps3cret, --cloud=/cloud/a.json], envFrom: [{secretRef: {name: extras}}],
  env: [{name: DB_PASSWORD, value: hunter2x9}, {name: REGION, valueFrom: {secretKeyRef: {name: absent, key: a}}}],
  volumeMounts: [{name: rules, mountPath: /rules}, {name: cloud, mountPath: /cloud}]}]}`))
	delete(project, "bin/manager")
	delete(project, "config/samples/thing.yaml")
	d := draft(t, project)
	d.Expect(d.text).NotTo(Or(ContainSubstring("t0ps3cret"), ContainSubstring("hunter2x9")))
	d.Expect(d.questions).To(ConsistOf("PROGRAM", "NO_AGGREGATED_API", "EXTRAS", "DB_PASSWORD", "REGION", "API_TOKEN", "AUTH_TOKEN", "CLOUD_PATH",
		"RULES_ARGUMENT", "SAMPLE"))
	_, err := d.load()
	for _, variable := range d.questions {
		d.Expect(err).To(MatchError(MatchRegexp(`scale.yaml:\d+: ` + variable + ` is not set`)))
	}

	sample := filepath.Join(files{"a.yaml": thingSample}.write(t), "a.yaml")
	d.Expect(d.steps("process", "PROGRAM=bin/a", "NO_AGGREGATED_API=--api=false", "RULES_ARGUMENT=", "EXTRAS={MODE: fast}", "DB_PASSWORD=a",
		"REGION=north", "API_TOKEN=b", "AUTH_TOKEN=c", "CLOUD_PATH=/a", "SAMPLE="+sample)).To(ConsistOf(And(
		have(`{command: [bin/a, "--api-token=$(API_TOKEN)", --auth-token, "$(AUTH_TOKEN)", "--cloud=$(CLOUD_PATH)/a.json", --api=false]}`),
		HaveKeyWithValue("env", have(`{MODE: fast, REGION: north}`)))))
}

func TestNoPartOfASecretIsCopiedFromAFileThatIsChanged(t *testing.T) {
	t.Parallel()
	const key = "-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkqhkiG9w0Zq81\n-----END PRIVATE KEY-----"
	for name, c := range map[string]struct{ text, want string }{
		"words.toml":   {"at = ':80' # a\npassword = \"a \\\" Zq81;b\"\n", "at = '127.0.0.1:$(PORT_LISTENER_80)' # a\npassword = \"$(PASSWORD)\"\n"},
		"comment.toml": {"at = ':80'\n# token = 'abcdZq81'\n", "at = '127.0.0.1:$(PORT_LISTENER_80)'\n"},
		"key.toml":     {"at = ':80'\nk = '''\n" + key + "\n'''\n", "$(KEY_TOML_SECRET)"},
		"dsn.ini":      {"at = :80 ; a\ndsn = host=db password=abcdZq81\n", "at = 127.0.0.1:$(PORT_LISTENER_80) ; a\ndsn = $(DSN)\n"},
		"export.env":   {"export AT=:80\nexport API_KEY=/Zq81+abcd=\n", "export API_KEY=$(API_KEY)\n"},
		"pairs.yaml":   {"at: :80\nenv: [{name: DB_PASSWORD, value: abcdZq81}]\n", "{name: DB_PASSWORD, value: $(ENV_DB_PASSWORD)}"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := draft(t, bundle(`{apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: shop}, data: {`+name+`: `+strconv.Quote(c.text)+`}}`,
				deployment("a", `{volumes: [{name: c, configMap: {name: c}}], containers: [{name: a, args: [--in=/c], volumeMounts: [{name: c, mountPath: /c}]}]}`)))
			d.Expect(d.text).NotTo(ContainSubstring("Zq81"))
			var answers []string
			for _, variable := range d.questions {
				answers = append(answers, variable+"=a")
			}
			d.Expect(d.steps("process", answers...)).To(ConsistOf(HaveKeyWithValue("files", HaveKeyWithValue("c/"+name, ContainSubstring(c.want)))))
		})
	}
}

func TestTheNameOfASecretIsCopied(t *testing.T) {
	t.Parallel()
	d := draft(t, bundle(deployment("a", `{containers: [{name: a, args: [--cert-secret=shop-cert], env: [{name: IMAGE_PULL_SECRET, value: regcred}]}]}`)))
	d.Expect(d.questions).To(BeEmpty())
	d.Expect(d.text).To(And(ContainSubstring("--cert-secret=shop-cert"), ContainSubstring("IMAGE_PULL_SECRET: regcred")))
}

func TestCopiesGoToTheNamespaceOfTheirCompanions(t *testing.T) {
	t.Parallel()
	project := bundle(deployment("a", plainManager))
	project["config/samples/thing.yaml"] = documents(`{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: kube-demo}}`,
		strings.Replace(thingSample, "name: a", "name: a, namespace: kube-demo", 1))
	d := draft(t, project)
	d.Expect(d.steps("phases")).To(ConsistOf(ConsistOf(have(`{namespaceList: [kube-demo]}`))))
	d.Expect(d.steps("apply")).To(ContainElement(have(`{manifest: {apiVersion: v1, kind: Namespace, metadata: {name: kube-demo}}}`)))
}

func TestAnAdmissionWebhookMayHaveAPlaceholderThatIsNotBase64(t *testing.T) {
	t.Parallel()
	hook := strings.Replace(webhookFor("hook", "a"), "Cg==", `"${CA_BUNDLE}"`, 1)
	d := draft(t, bundle(hook, deployment("a", plainManager)))
	d.Expect(hook).To(ContainSubstring("CA_BUNDLE"))
	d.Expect(d.steps("process")).To(ConsistOf(have(`{webhook: {service: shop/hook, port: webhook}}`)))
}

func TestTheProgramIsFoundAndBuilt(t *testing.T) {
	t.Parallel()
	const manager = `package main
// flag.StringVar(&a, "metrics-bind-address", "", "")
func main() { flag.StringVar(&a, "metrics-addr", a, ""); flag.Bool("leader-elect", true, ""); ctrl.NewManager() }`
	for want, source := range map[string]files{
		`[go, build, -C, ., -o, bin/manager, .]`:          {"main.go": manager, "cmd/agent/main.go": "package main", "go.mod": ""},
		`[go, build, -C, ., -o, bin/manager, ./cmd/shop]`: {"cmd/shop/main.go": manager, "cmd/other/main.go": manager, "go.mod": ""},
		`[go, build, -C, ./src, -o, bin/manager, ./cmd]`:  {"src/cmd/main.go": manager, "src/go.mod": "", "hack/main.go": manager},
	} {
		project := bundle(deployment("a", plainManager))
		delete(project, "bin/manager")
		for name, text := range source {
			project[name] = text
		}
		d := draft(t, project)
		d.Expect(d.steps("exec")).To(ConsistOf(have(`{command: ` + want + `}`)))
		d.Expect(d.steps("exec", "PROGRAM=bin/other")).To(BeEmpty())
		d.Expect(d.steps("process", "Checkout=/base")).To(ConsistOf(HaveKeyWithValue("command", ContainElement(HavePrefix("/base/")))))
		d.Expect(d.steps("process")).To(ConsistOf(HaveKeyWithValue("command",
			HaveExactElements(HaveSuffix("bin/manager"), "--metrics-addr=127.0.0.1:$(PORT_METRICS)", "--leader-elect=false"))))
	}
}

func TestOneOfSeveralOperatorsInAModule(t *testing.T) {
	t.Parallel()
	project := files{"go.mod": ""}
	for _, name := range []string{"a", "b"} {
		project[name+"/main.go"], project[name+"/config/default/kustomization.yaml"] = "package main", ""
		project[name+"/install.yaml"] = deployment(name, `{containers: [{name: a, args: ["--a=${A:=1}"], env: [{name: ZONE, value: "${ZONE}"}]}]}`)
	}
	g, dir := NewWithT(t), project.write(t)
	options := operator.Options{Path: filepath.Join(dir, "scale.yaml"), Project: dir}
	_, err := operator.Write(options)
	g.Expect(err).To(MatchError(ContainSubstring("several operators")))

	options.From = []string{filepath.Join(dir, "b", "install.yaml")}
	written, err := operator.Write(options)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(written.Questions).To(ConsistOf(HaveField("Variable", "ZONE"), HaveField("Variable", "SAMPLE")))
	g.Expect(os.ReadFile(options.Path)).To(And(ContainSubstring(`bin/manager, "./b"]`), ContainSubstring("RequiredParam .ZONE")))
}

func TestWhichSamplesAreCopied(t *testing.T) {
	t.Parallel()
	const (
		blank    = "apiVersion: example.com/v1\nkind: Zone\nmetadata: {name: a}\nspec:\n  # TODO(user): Add fields here\n"
		optional = "{type: object, required: [spec], properties: {spec: {type: object, properties: {a: {type: string}}}}}"
	)
	zone := strings.Replace(thingSample, "Thing", "Zone", 1)
	for name, c := range map[string]struct {
		samples files
		want    []string
	}{
		"one of each kind":                {files{"config/samples/a.yaml": thingSample, "config/samples/b.yaml": zone}, []string{"./config/samples/a.yaml", "./config/samples/b.yaml"}},
		"an example before a blank":       {files{"config/samples/a.yaml": blank, "examples/b.yaml": zone}, []string{"./examples/b.yaml"}},
		"a file in UTF-16":                {files{"a.yaml": "\xff\xfe" + strings.Join(strings.Split(thingSample, ""), "\x00") + "\x00"}, []string{"./a.yaml"}},
		"a blank gets a spec":             {files{"config/samples/a.yaml": blank}, []string{"./scale-zone.yaml"}},
		"a quick start before the rest":   {files{"a.yaml": thingSample, "quick-start.yaml": documents(thingSample, thingSample)}, []string{"./scale-thing.yaml"}},
		"braces are no template":          {files{"a.yaml": strings.Replace(thingSample, "1}", `"{{ .x | y }}"}`, 1)}, []string{"./scale-thing.yaml"}},
		"a version that is not served":    {files{"a.yaml": strings.Replace(thingSample, "v1", "v0", 1), "b.yaml": thingSample}, []string{"./b.yaml"}},
		"the plainest of a large gallery": {files{"a.yaml": zone, "b.yaml": thingSample, "c.yaml": documents(thingSample, thingSample), "thing.sample.yaml": thingSample}, []string{"./thing.sample.yaml"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			project := bundle(deployment("a", plainManager), definition("Zone", "Cluster", optional))
			delete(project, "config/samples/thing.yaml")
			for name, text := range c.samples {
				project[name] = text
			}
			d := draft(t, project)
			var paths []any
			for _, phase := range d.steps("phases", "CONDITION=Ready")[0].([]any) {
				entry := phase.(map[string]any)["objectBundle"].([]any)[0].(map[string]any)
				paths = append(paths, entry["objectTemplatePath"])
				d.Expect(phase.(map[string]any)["namespaceRange"] == nil).To(Equal(entry["basename"] == "zone"))
			}
			d.Expect(paths).To(ConsistOf(c.want))
		})
	}
}

func TestAFolderGivesASampleOfEachKind(t *testing.T) {
	t.Parallel()
	project := bundle(deployment("a", plainManager), definition("Zone", "Cluster", anySchema))
	project["mine/a.yaml"], project["mine/b.yaml"] = thingSample, strings.Replace(thingSample, "Thing", "Zone", 1)
	g, dir := NewWithT(t), project.write(t)
	path := filepath.Join(dir, "scale.yaml")
	_, err := operator.Write(operator.Options{
		Path: path, Project: dir, From: []string{filepath.Join(dir, "install.yaml")}, Samples: []string{filepath.Join(dir, "mine")},
	})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(os.ReadFile(path)).To(And(ContainSubstring("./mine/a.yaml"), ContainSubstring("./mine/b.yaml")))
}

func TestAChartMustBeRenderedFirst(t *testing.T) {
	t.Parallel()
	dir := files{"Chart.yaml": "{apiVersion: v2, name: shop}"}.write(t)
	_, err := operator.Write(operator.Options{Path: filepath.Join(dir, "scale.yaml"), Project: dir, From: []string{dir}})
	NewWithT(t).Expect(err).To(MatchError(ContainSubstring("is a Helm chart: pipe `helm template")))
}

func TestAnErrorLeavesNoFile(t *testing.T) {
	t.Parallel()
	for want, manifests := range map[string]string{
		"any of a, b may be the manager": documents(deployment("a", plainManager), deployment("b", plainManager)),
		"has no Deployment":              definition("Thing", "Namespaced", anySchema),
		"there are no objects":           "# nothing\n---\n",
		"scale-manifests.yaml:2":         "\n{kind: Deployment}",
	} {
		g, dir := NewWithT(t), t.TempDir()
		_, err := operator.Write(operator.Options{Path: filepath.Join(dir, "scale.yaml"), Project: dir, From: []string{"-"}, Stdin: strings.NewReader(manifests)})
		g.Expect(err).To(MatchError(ContainSubstring(want)))
		g.Expect(os.ReadDir(dir)).To(BeEmpty())
	}
}
