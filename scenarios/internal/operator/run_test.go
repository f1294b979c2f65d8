package operator_test

import (
	"os"
	"strconv"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios"
)

// fixtureProject ships the operator of fixture_test.go, with a namespace and an API group of its own.
// As in a rendered chart, its objects name no namespace. The reconciler of Spare is empty.
func fixtureProject(behaviour string) files {
	manager := strings.Replace(deployment("manager", `{serviceAccountName: manager,
  containers: [{name: manager, image: shop, command: [/manager, `+asOperator+`],
    args: ["--metrics-bind-address=:8443", --settings, /etc/shop],
    readinessProbe: {httpGet: {port: 8443, path: /metrics}},
    envFrom: [{configMapRef: {name: variables}}],
    env: [{name: WATCH_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}},
      {name: NOTE, value: `+strconv.Quote(strings.ReplaceAll(oddText, "$(", "$$("))+`},
      {name: PASSWORD, valueFrom: {secretKeyRef: {name: login, key: key}}}, {name: LOGIN, value: "me/$(PASSWORD)"}],
    volumeMounts: [{name: settings, mountPath: /etc/shop}]}],
  volumes: [{name: settings, projected: {sources: [{configMap: {name: settings}}, {secret: {name: login}}]}}]}`), ", namespace: shop", "", 1)
	project := bundle(manager, definition("Spare", "Namespaced", anySchema),
		`{apiVersion: v1, kind: ServiceAccount, metadata: {name: manager}}`,
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: variables}, data: {GROUP: example.com, BEHAVIOUR: `+behaviour+`}}`,
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {note: `+strconv.Quote(oddText)+`}}`,
		`{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {key: "`+password+`"}}`,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: manager},
 rules: [{apiGroups: ["", example.com], resources: [things, things/status, configmaps, events], verbs: ["*"]}]}`,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: manager},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: manager},
 subjects: [{kind: ServiceAccount, name: manager, namespace: `+behaviour+`}]}`)
	project["config/samples/spare.yaml"] = strings.Replace(thingSample, "Thing", "Spare", 1)
	project["internal/controller.go"] = "package internal\nvar _ = builder.For(&v1.Thing{}).Owns(&corev1.ConfigMap{})"
	for name, text := range project {
		project[name] = strings.ReplaceAll(text, "example.com", behaviour+".example.com")
	}
	return project
}

func TestTheScenarioPassesOnlyAnOperatorThatWorks(t *testing.T) {
	t.Parallel()
	for behaviour, wantFailures := range map[string][]string{
		"conflicts":       nil,
		"idle":            {"APICalls work", "ObjectCount ConfigMap of Thing"},
		"gives-up":        {"Reconciles reconciles"},
		"slow":            {"Reconciles reconciles"},
		"retries":         {"Reconciles reconciles", "Reconciles rest"},
		"lists":           {"APICalls work"},
		"childless":       {"ObjectCount ConfigMap of Thing"},
		"reports-state":   {"ObjectCount failed Thing"},
		"reports-failure": {"ObjectCount failed Thing"},
	} {
		t.Run(behaviour, func(t *testing.T) {
			t.Parallel()
			cluster, d := testcluster.Shared(t), draft(t, fixtureProject(behaviour))
			d.Expect(d.text).NotTo(ContainSubstring("s3cr3t"))
			self, err := os.Executable()
			d.Expect(err).NotTo(HaveOccurred())
			scenario, err := scenarios.Load(d.path, scenarios.LoadOptions{
				Set: []string{"PROGRAM=" + self, "COUNT=3", "REST=1s"}, Overwrite: []string{"Namespace.Prefix=" + behaviour},
			})
			d.Expect(err).NotTo(HaveOccurred(), d.text)
			// The cluster ends with the tests, so nothing needs cleaning up.
			options := scenarios.RunOptions{Cluster: cluster, Keep: true, Log: func(line string) { t.Log(line) }}
			options.Provider.CacheDir = t.TempDir()
			report, err := scenarios.Run(t.Context(), scenario, options)
			d.Expect(err).NotTo(HaveOccurred())

			var failures []string
			for _, result := range report.Measurements {
				if result.Verdict != reports.Pass {
					d.Expect(result.Verdict).To(Equal(reports.Fail), result.Reason)
					failures = append(failures, result.Method+" "+result.Identifier)
				}
			}
			d.Expect(failures).To(ConsistOf(wantFailures), report.Reason)
			if wantFailures == nil {
				d.Expect(report.Verdict).To(Equal(reports.Pass), report.Reason)
			} else {
				d.Expect(report.Verdict).To(Equal(reports.Fail), report.Reason)
			}
		})
	}
}
