package kind

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/kind/pkg/apis/config/defaults"
	"sigs.k8s.io/kind/pkg/apis/config/v1alpha4"
	"sigs.k8s.io/yaml"

	"github.com/plimsoll/plimsoll/framework/clusters"
)

const header = "kind: Cluster\napiVersion: kind.x-k8s.io/v1alpha4\n"

func configFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kind.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestKindConfig(t *testing.T) {
	const users = header + `
networking: {podSubnet: 10.1.0.0/16}
kubeadmConfigPatches: ["kind: Mine"]
nodes:
- {image: mine}
- {role: worker, image: mine, labels: {topology.kubernetes.io/zone: east}, extraPortMappings: [{containerPort: 80, protocol: udp}]}
`
	for name, test := range map[string]struct {
		spec           clusters.Spec
		file, envImage string
		want           string
	}{
		"the default is kind's own, with zones": {want: `
nodes:
- {role: control-plane, image: "` + defaults.Image + `"}
- {role: worker, image: "` + defaults.Image + `", labels: {topology.kubernetes.io/zone: zone-0}}
- {role: worker, image: "` + defaults.Image + `", labels: {topology.kubernetes.io/zone: zone-1}}`},
		"gates and APIs": {
			spec: clusters.Spec{FeatureGates: map[string]bool{"B": true}, RuntimeConfig: map[string]string{"api/beta": "true"}},
			file: header + "featureGates: {A: true, B: false}\nnodes: [{image: mine}]",
			want: `
featureGates: {A: true, B: true}
runtimeConfig: {api/beta: "true"}
nodes: [{role: control-plane, image: mine}]`},
		"tuning": {
			spec: clusters.Spec{Nodes: 1, SimulatedNodes: 200, PodsPerNode: 254, ControllerQPS: 50, NodeGracePeriod: 8 * time.Second}, envImage: "env",
			want: `
networking: {podSubnet: 10.128.0.0/9}
nodes:
- {role: control-plane, image: env}
- {role: worker, image: env, labels: {topology.kubernetes.io/zone: zone-0}}
kubeadmConfigPatches:
- |
  controllerManager:
    extraArgs:
      kube-api-burst: "100"
      kube-api-qps: "50"
      node-cidr-mask-size-ipv4: "23"
      node-monitor-grace-period: 8s
      node-monitor-period: 1s
  kind: ClusterConfiguration
  scheduler:
    extraArgs:
      kube-api-burst: "100"
      kube-api-qps: "50"
- |
  kind: KubeletConfiguration
  maxPods: 254
  nodeLeaseDurationSeconds: 8
`},
		"a file wins over the environment": {file: users, envImage: "env", spec: clusters.Spec{SimulatedNodes: 1000}, want: `
networking: {podSubnet: 10.1.0.0/16}
kubeadmConfigPatches: ["kind: Mine"]
nodes:
- {role: control-plane, image: mine}
- {role: worker, image: mine, labels: {topology.kubernetes.io/zone: east}, extraPortMappings: [{containerPort: 80, protocol: UDP}]}`},
		"a spec wins over a file": {file: users, spec: clusters.Spec{Nodes: 2, Zones: 2, NodeImage: "spec"}, want: `
networking: {podSubnet: 10.1.0.0/16}
kubeadmConfigPatches: ["kind: Mine"]
nodes:
- {role: control-plane, image: spec}
- {role: worker, image: spec, labels: {topology.kubernetes.io/zone: zone-0}, extraPortMappings: [{containerPort: 80, protocol: UDP}]}
- {role: worker, image: spec, labels: {topology.kubernetes.io/zone: zone-1}}`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(imageVariable, test.envImage)
			t.Setenv(configVariable, "")
			if test.file != "" {
				test.spec.KindConfig = configFile(t, test.file)
			}
			want := &v1alpha4.Cluster{}
			if err := yaml.UnmarshalStrict([]byte(header+test.want), want); err != nil {
				t.Fatal(err)
			}
			got, err := kindConfig(test.spec)
			if diff := cmp.Diff(want, got); err != nil || diff != "" {
				t.Errorf("error %v, difference:\n%s", err, diff)
			}
		})
	}
}

func TestOfficialImage(t *testing.T) {
	tag := strings.FieldsFunc(defaults.Image, func(r rune) bool { return r == ':' || r == '@' })[1]
	for version, want := range map[string]string{
		"": defaults.Image, tag: defaults.Image, tag[1:strings.LastIndex(tag, ".")]: defaults.Image,
		"1.34": releaseImages()[3], "v1.36.4": releaseImages()[1], "1.33": "kindest/node:v1.33.0",
		"v1.34.3": "kindest/node:v1.34.3", "1.3": "kindest/node:v1.3.0",
	} {
		if got := officialImage(version); got != want {
			t.Errorf("version %q: got %s, want %s", version, got, want)
		}
	}
}
