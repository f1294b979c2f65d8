package replicas_test

import (
	"fmt"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/utils/ptr"

	objects "github.com/plimsoll/plimsoll/hack/testobjects"
	"github.com/plimsoll/plimsoll/measurements/internal/resulttest"
	"github.com/plimsoll/plimsoll/measurements/replicas"
	"github.com/plimsoll/plimsoll/reports"
)

// As in a LeaderWorkerSet, the scale counts the leaders, and each leader pod owns a StatefulSet of workers.
func TestPodsThatOwnWorkloads(t *testing.T) {
	config, client, namespace := onCluster(t)
	client.Define("groups.example.com", "Crew")
	c := replicas.Config{APIVersion: "groups.example.com/v1", Kind: "Crew", Namespace: namespace, Name: "crew", Timeout: 2 * time.Minute}
	early, crew, leaders := start(t, config, c), objects.Custom("groups.example.com", "Crew", namespace, "crew", 2), objects.StatefulSet(namespace, "leaders", 2)
	client.Create(crew)
	objects.Own(crew, c.APIVersion, c.Kind, leaders)
	client.Create(leaders)
	resulttest.Check(t, resulttest.Gather(t, early), reports.Pass, "ready == 2")
	for i, leader := range client.List(objects.Pod(namespace, ""), "app=leaders") {
		workers := objects.StatefulSet(namespace, fmt.Sprint("workers-", i), 2)
		objects.Own(&leader, "v1", "Pod", workers)
		client.Create(workers)
	}
	for _, m := range []*replicas.Measurement{early, start(t, config, c)} {
		resulttest.Check(t, resulttest.Gather(t, m), reports.Pass, "expected == 6", "ready == 6")
	}

	workers := objects.StatefulSet(namespace, "workers-1", 0)
	client.Patch(workers, "spec: {template: {spec: {nodeSelector: {disk: none}}}}")
	c.Timeout = 200 * time.Millisecond
	failsSaying(t, start(t, config, c), "workers-1-1: Unschedulable")
}

func TestKindsBetweenAWorkloadAndItsPods(t *testing.T) {
	config, client, namespace := onCluster(t)
	const group, version = "layers.example.com", "layers.example.com/v1"
	client.Define(group, "Top")
	client.Define(group, "Middle")
	top, middle := objects.Custom(group, "Top", namespace, "top", 2), objects.Custom(group, "Middle", namespace, "middle", 2)
	servers, backup := objects.Deployment(namespace, "servers", 2), objects.Job(namespace, "backup", 1, 1)
	c := replicas.Config{APIVersion: version, Kind: "Top", Namespace: namespace, Timeout: 2 * time.Minute}
	m := startCall(t, config, c)
	client.Create(top)
	objects.Own(top, version, "Top", middle)
	client.Create(middle)
	objects.Own(middle, version, "Middle", servers)
	client.Create(servers)
	resulttest.Check(t, resulttest.Gather(t, m), reports.Pass, "expected == 2", "ready == 2")

	objects.Own(top, version, "Top", backup)
	client.Create(backup)
	c.Replicas = ptr.To(3)
	resulttest.Check(t, resulttest.Gather(t, start(t, config, c)), reports.Pass, "ready == 3")
	resulttest.Check(t, resulttest.Gather(t, m), reports.Pass, "expected == 3")

	c.Replicas, c.Timeout = nil, time.Millisecond
	for observed, want := range map[string]reports.Verdict{`"0"`: reports.Fail, "abc": reports.Inconclusive, `"1"`: reports.Pass} {
		client.Patch(top, "status: {observedGeneration: "+observed+"}", "status")
		result, err := m.GatherWith(t.Context(), c)
		if err != nil {
			t.Fatal(err)
		}
		resulttest.Check(t, result, want)
	}
}

func TestAStrangersKindNeedNotBeReadable(t *testing.T) {
	config, client, namespace := onCluster(t)
	client.Define("own.example.com", "Cache")
	client.Create(&rbacv1.Role{ObjectMeta: objects.Meta(namespace, "reader"), Rules: []rbacv1.PolicyRule{{
		APIGroups: []string{"", "apps", "own.example.com"}, Resources: []string{"*"}, Verbs: []string{"get", "list", "watch"},
	}}}, &rbacv1.RoleBinding{
		ObjectMeta: objects.Meta(namespace, "reader"), RoleRef: rbacv1.RoleRef{Kind: "Role", Name: "reader"}, Subjects: []rbacv1.Subject{{Kind: "User", Name: "reader"}},
	})
	cache, pod := objects.Custom("own.example.com", "Cache", namespace, "cache", 1), objects.Pod(namespace, "server")
	client.Create(cache, objects.Job(namespace, "stranger", 1, 1))
	objects.Own(cache, "own.example.com/v1", "Cache", pod)
	client.Create(pod)
	resulttest.Check(t, resulttest.Gather(t, start(t, config, replicas.Config{Kind: "Job", Namespace: namespace, Name: "stranger"})), reports.Pass)

	config.Impersonate.UserName = "reader"
	m := start(t, config, replicas.Config{APIVersion: "own.example.com/v1", Kind: "Cache", Namespace: namespace, MinReady: 1})
	resulttest.Check(t, resulttest.Gather(t, m), reports.Pass, "ready == 1", "ready.min == 1")
}
