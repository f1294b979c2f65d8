package runner_test

import (
	"strings"
	"testing"

	"github.com/plimsoll/plimsoll/reports"
)

// Kubernetes 1.34 brought hostnameOverride, restartPolicyRules and the stable ResourceClaim.
const newerPod = `{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {hostnameOverride: new, containers: [{name: c, image: x}]}}`

func TestFieldsNewerThanTheLibrariesReachTheServer(t *testing.T) {
	b := newBench(t)
	b.write("pod.yaml", newerPod)
	b.write("template.yaml", `{apiVersion: v1, kind: PodTemplate, metadata: {name: t}, template: {spec: {containers: [{name: c, image: x,
  restartPolicy: Never, restartPolicyRules: [{action: Restart, exitCodes: {operator: In, values: [{{.Code}}]}}]}]}}}`)
	report := b.run(head+"steps:\n- apply: {path: pod.yaml}\n"+phase("1", "p", "pod.yaml", "")+
		b.probe(func() { b.holds("v1/pods", "spec.hostnameOverride", "a=new p-0=new") })+
		"- apply: {path: template.yaml, values: {Code: 41}}\n- apply: {path: template.yaml, values: {Code: 42}}\n"+
		"- patch: {kind: PodTemplate, name: t, patch: {template: {spec: {hostnameOverride: later}}}}\n"+
		`- measurements:
  - method: ObjectCount
    params:
      apiVersion: v1
      kind: PodTemplate
      namespace: $NS
      where: object.template.spec.hostnameOverride == 'later' && object.template.spec.containers[0].restartPolicyRules[0].exitCodes.values == [42]
      count: 1
- apply: {manifest: {apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: r}, spec: {}}}
- delete: {kind: resourceclaim, name: r}
`, reports.Pass)
	if len(report.Warnings) > 0 {
		t.Errorf("got the warnings %q", report.Warnings)
	}
}

func TestTheServerJudgesAFieldThatNobodyKnows(t *testing.T) {
	b := newBench(t)
	b.write("pod.yaml", strings.Replace(newerPod, "hostnameOverride", "favouriteColour", 1))
	for _, step := range []string{"- apply: {path: pod.yaml}\n", phase("1", "p", "pod.yaml", "")} {
		report := b.run(head+"steps:\n"+step, reports.Fail, `unknown field "spec.favouriteColour"`)
		b.mentions(strings.Join(report.Warnings, "\n"), `pod.yaml:1: PodSpec has no key "favouriteColour"`)
	}
}

func TestAnInvariantSeesAChangeToANewerField(t *testing.T) {
	b := newBench(t)
	b.run(head+`measurements:
- {method: Invariant, params: {apiVersion: v1, kind: PodTemplate, namespace: $NS, rule: "oldObject == null || object.template == oldObject.template"}}
steps:
- apply: {manifest: {apiVersion: v1, kind: PodTemplate, metadata: {name: t}, template: {spec: {containers: [{name: c, image: x}]}}}}
- patch: {kind: PodTemplate, name: t, patch: {template: {spec: {hostnameOverride: later}}}}
`, reports.Fail, "violations")
}
