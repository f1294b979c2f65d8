package cli

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestInitWritesAScenarioForAnOperator(t *testing.T) {
	t.Chdir(t.TempDir())
	wantOutput(t, 2, "root of a kubebuilder project.*--from", "init", "--operator")
	wantOutput(t, 2, "need --operator", "init", "--from", "install.yaml")
	for name, text := range map[string]string{
		"config/default/crd.yaml": `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: shops.example.com},
 spec: {group: example.com, scope: Namespaced, names: {kind: Shop}, versions: [{name: v1, served: true, storage: true}]}}`,
		"config/default/manager.yaml": `{apiVersion: apps/v1, kind: Deployment, metadata: {name: manager}, spec: {template: {spec: {containers: [{name: a}]}}}}`,
		"config/samples/shop.yaml":    "{apiVersion: example.com/v1, kind: Shop, metadata: {name: sample}}",
	} {
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	wantOutput(t, 0, "Run it with", "init", "--operator", "test/scale.yaml")
	wantOutput(t, 0, "build it before the run.*is valid", "validate", "test/scale.yaml")
	wantOutput(t, 2, "cannot run .*bin/manager", "run", "test/scale.yaml")
	wantOutput(t, 0, `\.\./config/default.*\.\./bin/manager.*\.\./config/samples/shop.yaml`, "render", "test/scale.yaml")

	wantOutput(t, 0, "PROGRAM is the path", "init", "--operator", "--from", "config/default", "--manager", "manager", "--sample", "config/samples/shop.yaml")
	wantOutput(t, 2, `scenario.yaml:\d+: PROGRAM is not set`, "run", "scenario.yaml")
	wantOutput(t, 0, "is valid", "validate", "scenario.yaml", "--set", "PROGRAM=bin/manager")
}
