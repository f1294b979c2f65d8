package clusters_test

import (
	"strings"
	"testing"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/internal/userfile"
)

func TestValidateDevices(t *testing.T) {
	group := func(devices string) string { return "nodeGroups: [{name: gpu, count: 1, devices: [" + devices + "]}]" }
	good := group("{driver: gpu.example.com, count: 128, attributes: {model: a, cores: 4, fast: true, example.com/api: 1.2.0}, capacity: {memory: 8Gi}}")
	for text, want := range map[string]string{
		good:                                 "",
		good + ", kubernetesVersion: '1.34'": "",
		"kubernetesVersion: '1.33'":          "",

		good + ", kubernetesVersion: '1.33'":                        "from 1.34 on, but kubernetesVersion is 1.33",
		good + ", featureGates: {DynamicResourceAllocation: false}": "featureGates turns it off",
		good + ", runtimeConfig: {resource.k8s.io/v1: false}":       "runtimeConfig turns it off",

		group("{count: 1}"):                                          `node group "gpu": devices of "": driver must be`,
		group("{driver: example.com/gpu, count: 1}"):                 "driver must be",
		group(`{driver: "a' || true", count: 1}`):                    "driver must be",
		group("{driver: " + strings.Repeat("a", 64) + ", count: 1}"): "at most 63",
		group("{driver: a.io}"):                                      "count is 0",
		group("{driver: a.io, count: 129}"):                          "count is 129, but must be between 1 and 128",
		group("{driver: a.io, count: 1}, {driver: a.io, count: 2}"):  "listed twice",
		group("{driver: a.io, count: 1, attributes: {speed: 1.5}}"):  "attribute speed: 1.5 is not",
		group("{driver: a.io, count: 1, attributes: {a-b: 1}}"):      `attribute "a-b" is not valid`,
		group("{driver: a.io, count: 1, capacity: {memory: lots}}"):  "not a quantity",
	} {
		var spec clusters.Spec
		if err := userfile.Decode("spec", []byte("{"+text+"}"), &spec); err != nil {
			t.Fatal(err)
		}
		err := spec.Validate()
		if want == "" && err != nil || want != "" && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
