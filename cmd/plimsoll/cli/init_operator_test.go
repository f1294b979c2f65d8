package cli

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestInitWritesAScenarioForAKubebuilderProject(t *testing.T) {
	t.Chdir(t.TempDir())
	write := func(files map[string]string) {
		for name, text := range files {
			if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(text), 0o600)); err != nil {
				t.Fatal(err)
			}
		}
	}
	wantOutput(t, 2, "root of a kubebuilder project", "init", "--operator")
	write(map[string]string{
		"config/crd/bases/jobs.yaml": "---\n{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: cronjobs.batch.example.com},\n" +
			" spec: {group: batch.example.com, scope: Namespaced, names: {kind: CronJob}}}",
		"config/samples/a.yaml":             "{apiVersion: batch/v1, kind: CronJob, metadata: {name: built-in}}",
		"config/samples/kustomization.yaml": "resources: [a.yaml]",
		"cmd/main.go":                       `flag.String("metrics-bind-address", "0", ""); flag.String("health-probe-bind-address", ":8081", "")`,
	})
	wantOutput(t, 2, "config/samples has no file", "init", "--operator")
	write(map[string]string{"config/samples/b.yaml": "{apiVersion: batch.example.com/v1, kind: CronJob, metadata: {name: sample}, spec: {names: [a]}}"})
	wantOutput(t, 0, "Wrote", "init", "--operator", "test/scale.yaml")
	wantOutput(t, 0, "is valid", "validate", "--strict-warnings", "test/scale.yaml")
	wantOutput(t, 0, `\.\./bin/manager.*\.\./cmd.*apiVersion: batch.example.com/v1.*\.\./config/samples/b.yaml`, "render", "test/scale.yaml", "--set", "CONDITION=Ready")

	write(map[string]string{
		"config/default/kustomization.yaml": "namespace: jobs-system\nnamePrefix: jobs-\nresources: [../crd, ../rbac, ../webhook]",
		"config/rbac/service_account.yaml":  "{kind: ServiceAccount, metadata: {name: controller-manager, namespace: system}}",
		"config/webhook/service.yaml":       "{kind: Service, metadata: {name: webhook-service, namespace: system}}",
	})
	wantOutput(t, 0, "Wrote", "init", "--operator")
	text, err := os.ReadFile("scenario.yaml")
	for _, want := range []string{`"./config/default"`, "webhook=9443]", `"jobs-system/jobs-controller-manager"`, `"jobs-system/jobs-webhook-service"`} {
		if !strings.Contains(string(text), want) {
			t.Errorf("no %s in %s (%v)", want, text, err)
		}
	}
}
