package local_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/programs"
	"github.com/plimsoll/plimsoll/framework/clusters/local"
	"github.com/plimsoll/plimsoll/framework/processes"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/internal/kube"
	"github.com/plimsoll/plimsoll/measurements/apicalls"
)

// This file tests APICalls. It is here because it wraps the API server's program, which only these packages can find.

func TestAPICallsAgreeWithTheAuditLog(t *testing.T) { compareWithAuditLog(t, 1, 300) }

// compareWithAuditLog sends random requests as a process. The audit log gives the verb, resource and code of each.
// What the server then did tells a dry run from a write, and a streamed list from a watch.
func compareWithAuditLog(t *testing.T, seed uint64, count int) {
	testcluster.SkipIfShort(t)
	t.Parallel()
	a := newAudited(t, seed)
	m := apicalls.New(apicalls.Config{Process: auditedName})
	a.must(m.Start(t.Context(), a.env))
	var all []sentRequest
	for i := range count {
		send := pick(a, a.sendOddRequest, a.sendOddRequest, a.sendWrite, a.sendWatch)
		all = append(all, send(fmt.Sprint("object-", i)))
	}
	result, err := m.Gather(t.Context())
	a.must(err)

	events := a.readLog(all)
	want := map[string]float64{}
	for _, request := range all {
		calls := request.callsBy(events[request.auditID])
		a.Expect(request.counted).To(gomega.ConsistOf(calls), request.what)
		for _, call := range calls {
			want[fmt.Sprint("calls ", call.Verb, " ", call.Resource, " ", call.Code)]++
			want["calls.total"]++
			if call.Verb == "list" {
				want["lists"]++
			}
			if slices.Contains([]string{"create", "update", "patch", "delete", "deletecollection"}, call.Verb) && !request.changedNothing {
				want["writes"]++
			}
		}
		if request.changedObject {
			want["changes"]++
		}
	}
	got := map[string]float64{}
	for _, metric := range result.Metrics {
		if !slices.Contains([]string{"bytes", "conflicts"}, metric.Name) {
			words := fmt.Sprint(metric.Name, " ", metric.Labels["verb"], " ", metric.Labels["resource"], " ", metric.Labels["code"])
			got[strings.TrimSpace(words)] = metric.Value
		}
	}
	a.Expect(got).To(gomega.Equal(want))
}

// sentRequest is a request, with what the proxy counted for it, and what the server was seen to do.
type sentRequest struct {
	what, auditID                 string
	counted                       []processes.Call
	changedNothing, changedObject bool
	streamedList                  bool
}

type auditEvent struct {
	AuditID, Verb, RequestURI string
	ObjectRef                 *struct{ Resource, Subresource string }
	ResponseStatus            struct{ Code int }
}

// callsBy is what should have been counted, by the request's entry in the audit log.
func (r sentRequest) callsBy(event auditEvent) []processes.Call {
	call := processes.Call{Verb: event.Verb, Resource: "other", Code: event.ResponseStatus.Code, DryRun: r.changedNothing}
	if event.Verb == "" || event.Verb == "trace" {
		call.Verb = "other"
	}
	switch {
	case event.ObjectRef != nil:
		call.Resource = path.Join(event.ObjectRef.Resource, event.ObjectRef.Subresource)
	case strings.HasPrefix(event.RequestURI, "/api") || strings.HasPrefix(event.RequestURI, "/version"):
		call.Resource = "discovery"
	}
	if r.streamedList {
		return []processes.Call{call, {Verb: "list", Resource: call.Resource, Code: call.Code}}
	}
	return []processes.Call{call}
}

const (
	auditedName = "audited"
	auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules: [{level: Metadata, users: ["system:serviceaccount:default:audited"]}]
`
)

// audited is a process on a cluster that logs the process's requests. The test makes them for it.
type audited struct {
	gomega.Gomega
	ctx     context.Context
	random  *rand.Rand
	logPath string
	admin   kubernetes.Interface
	env     *framework.Env
	// proxyURL and transport are the process's way to the server.
	proxyURL  string
	transport http.RoundTripper
}

func (a *audited) must(err error) { a.ExpectWithOffset(1, err).NotTo(gomega.HaveOccurred()) }

func pick[T any](a *audited, choices ...T) T { return choices[a.random.IntN(len(choices))] }

func newAudited(t *testing.T, seed uint64) *audited {
	dir := t.TempDir()
	a := &audited{Gomega: gomega.NewWithT(t), ctx: t.Context(), random: rand.New(rand.NewPCG(seed, 0)), logPath: filepath.Join(dir, "log")}
	cluster := a.startCluster(dir)
	t.Cleanup(func() { a.must(cluster.Close(context.Background())) })
	config := cluster.Config()
	config.QPS = -1
	a.admin = kubernetes.NewForConfigOrDie(config)
	named := metav1.ObjectMeta{Name: auditedName}
	_, err := a.admin.CoreV1().ServiceAccounts("default").Create(a.ctx, &corev1.ServiceAccount{ObjectMeta: named}, metav1.CreateOptions{})
	a.must(err)
	_, err = a.admin.RbacV1().ClusterRoleBindings().Create(a.ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: named, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: "default", Name: auditedName}},
	}, metav1.CreateOptions{})
	a.must(err)

	set := processes.NewSet(cluster, processes.Options{Dir: dir})
	t.Cleanup(func() { a.must(set.Close(context.Background())) })
	a.env, err = framework.NewEnv(config, framework.EnvOptions{Processes: set})
	a.must(err)
	t.Cleanup(a.env.Close)
	command := []string{"sh", "-c", `ln -s "$KUBECONFIG" kubeconfig; exec sleep 7200`}
	_, err = set.Start(a.ctx, processes.Spec{Name: auditedName, ServiceAccount: "default/" + auditedName, Command: command})
	a.must(err)
	a.Eventually(filepath.Join(dir, "kubeconfig"), time.Minute).Should(gomega.BeAnExistingFile())
	own, err := clientcmd.BuildConfigFromFlags("", filepath.Join(dir, "kubeconfig"))
	a.must(err)
	a.proxyURL = own.Host
	a.transport, err = rest.TransportFor(own)
	a.must(err)
	a.Eventually(func() error { // the server takes a moment to learn of the binding
		_, err := kubernetes.NewForConfigOrDie(own).CoreV1().Pods("default").List(a.ctx, metav1.ListOptions{})
		return err
	}, time.Minute).Should(gomega.Succeed())
	return a
}

// startCluster puts the programs in dir, with a script in place of the API server that adds the audit flags.
func (a *audited) startCluster(dir string) clusters.Cluster {
	paths, err := programs.All(a.ctx, os.Getenv("PLIMSOLL_TEST_KUBERNETES"), clusters.Options{})
	a.must(err)
	for _, name := range []string{programs.ControllerManager, programs.Scheduler} {
		a.must(os.Symlink(paths[name], filepath.Join(dir, name)))
	}
	policy := filepath.Join(dir, "policy.yaml")
	a.must(os.WriteFile(policy, []byte(auditPolicy), 0o600))
	server := shellescape.QuoteCommand([]string{paths[programs.APIServer], "--audit-policy-file=" + policy, "--audit-log-path=" + a.logPath})
	a.must(os.WriteFile(filepath.Join(dir, programs.APIServer), []byte("#!/bin/sh\nexec "+server+" \"$@\"\n"), 0o700))
	cluster, err := local.Create(a.ctx, clusters.Spec{Nodes: 1}, clusters.Options{BinDir: dir})
	a.must(err)
	return cluster
}

// readLog returns the log's events by their ids, once it has all the requests.
func (a *audited) readLog(requests []sentRequest) map[string]auditEvent {
	events := map[string]auditEvent{}
	a.Eventually(func() bool {
		log, err := os.ReadFile(a.logPath)
		a.must(err)
		for line := range bytes.Lines(log) {
			var event auditEvent
			if json.Unmarshal(line, &event) == nil && events[event.AuditID].AuditID == "" { // a watch has two entries
				events[event.AuditID] = event
			}
		}
		return slices.ContainsFunc(requests, func(r sentRequest) bool { return events[r.auditID].AuditID == "" })
	}, time.Minute).Should(gomega.BeFalse())
	return events
}

// send makes a request as the process. The caller closes the reply.
func (a *audited) send(method, uri, contentType string, body []byte) (sentRequest, *http.Response) {
	request, err := http.NewRequestWithContext(a.ctx, method, a.proxyURL+uri, bytes.NewReader(body))
	a.must(err)
	request.Header.Set("Content-Type", contentType)
	set := a.env.Options().Processes
	before, _ := set.Calls(auditedName)
	response, err := a.transport.RoundTrip(request)
	a.must(err)
	sent := sentRequest{what: fmt.Sprintf("%s %s %q", method, uri, body), auditID: response.Header.Get("Audit-Id")}
	after, _ := set.Calls(auditedName)
	for call, count := range after {
		sent.counted = append(sent.counted, slices.Repeat([]processes.Call{call}, int(count-before[call]))...)
	}
	return sent, response
}

// sendOddRequest combines any method with any shape of path. It names no object that exists.
func (a *audited) sendOddRequest(name string) sentRequest {
	uri := pick(a, "/api/v1", "/apis/apps/v1", "/apis/absent.example.com/v1") + pick(a, "", "", "", "/watch", "/proxy") +
		pick(a, "/namespaces/absent/configmaps", "/namespaces/absent/deployments", "/namespaces/absent", "/absent") +
		pick(a, "", "", "/", "/"+name, "/"+name+"/status", "/"+name+"/scale/more", "/finalize", "//status")
	if a.random.IntN(5) == 0 {
		uri = pick(a, "/api", "/api/v1", "/apis", "/apis/apps", "/apis/apps/v1/", "/version", "/livez", "/absent/a/b/c")
	}
	uri += pick(a, "", "", "?watch=true", "?watch=0", "?watch=False", "?watch", "?watch=no&limit=x", "?watch=false&watch=true", "?limit=1")
	method := pick(a, "GET", "GET", "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE")
	sent, response := a.send(method, uri, kube.JSON, nil)
	a.must(response.Body.Close())
	return sent
}

// sendWrite sends a write that the server accepts, with or without a dry run in each place where a client can put one.
func (a *audited) sendWrite(name string) sentRequest {
	pods := a.admin.CoreV1().Pods("default")
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{
		SchedulerName: "none", ServiceAccountName: auditedName, Containers: []corev1.Container{{Name: "c", Image: "none"}},
	}}
	verb := pick(a, "create", "update", "patch", "delete", "delete", "deletecollection", "evict")
	if verb != "create" {
		var err error
		pod, err = pods.Create(a.ctx, pod, metav1.CreateOptions{})
		a.must(err)
	}
	pod.Labels = map[string]string{"changed": "yes"}
	options := &metav1.DeleteOptions{DryRun: pick(a, nil, []string{metav1.DryRunAll})}
	const collection = "/api/v1/namespaces/default/pods"
	method, uri, query := http.MethodPost, collection+"/"+name, pick(a, "?", "?dryRun=All")
	contentType, body := a.encode("v1", "Pod", pod)
	switch verb {
	case "create":
		uri = collection
	case "update":
		method = http.MethodPut
	case "patch":
		method, contentType, body = http.MethodPatch, "application/merge-patch+json", []byte(`{"metadata": {"labels": {"changed": "yes"}}}`)
	case "evict":
		uri += "/eviction"
		contentType, body = a.encode("policy/v1", "Eviction", &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: name}, DeleteOptions: options})
	case "deletecollection":
		uri, query = collection, query+"&fieldSelector=metadata.name="+name
		fallthrough
	default:
		method = http.MethodDelete
		contentType, body = a.encode(pick(a, "v1", "meta.k8s.io/v1"), "DeleteOptions", options)
		body = pick(a, body, body, nil)
	}

	sent, response := a.send(method, uri+query, contentType, body)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	a.must(err)
	a.Expect(response.StatusCode).To(gomega.BeNumerically("<", 300), "%s: %s", sent.what, reply)
	stored, _ := pods.Get(a.ctx, name, metav1.GetOptions{}) // a pod that is not there has no version
	sent.changedNothing = stored.ResourceVersion == pod.ResourceVersion
	sent.changedObject = !sent.changedNothing
	return sent
}

func (a *audited) encode(apiVersion, kind string, object runtime.Object) (contentType string, body []byte) {
	body, _, err := kube.Encode(&kube.Resource{APIVersion: apiVersion, Kind: kind}, object) // it also sets the object's kind
	a.must(err)
	contentType = pick(a, kube.Protobuf, kube.JSON, kube.JSON+"; charset=utf-8", runtime.ContentTypeYAML)
	switch contentType {
	case kube.Protobuf:
	case runtime.ContentTypeYAML:
		body, err = yaml.Marshal(object)
	default:
		body, err = json.Marshal(object)
	}
	a.must(err)
	return contentType, body
}

// sendWatch watches one object from its present version, and then changes it. A streamed list sends the object first.
func (a *audited) sendWatch(name string) sentRequest {
	configMaps := a.admin.CoreV1().ConfigMaps("default")
	object, err := configMaps.Create(a.ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	a.must(err)
	uri := pick(a, "/api/v1/configmaps?watch=true", "/api/v1/namespaces/default/configmaps?watch=1", "/api/v1/watch/configmaps?") +
		"&fieldSelector=metadata.name=" + name + "&resourceVersion=" + object.ResourceVersion
	if initial := pick(a, "", "true", "true", "1", "yes", "false", "0"); initial != "" {
		uri += "&sendInitialEvents=" + initial + pick(a, "&resourceVersionMatch=NotOlderThan", "&resourceVersionMatch=NotOlderThan", "")
	}
	sent, response := a.send(http.MethodGet, uri+"&allowWatchBookmarks=true", kube.JSON, nil)
	defer response.Body.Close()
	object.Labels = map[string]string{"changed": "yes"}
	_, err = configMaps.Update(a.ctx, object, metav1.UpdateOptions{})
	a.must(err)
	var first struct{ Type string }
	a.must(json.NewDecoder(response.Body).Decode(&first))
	sent.streamedList = first.Type == "ADDED"
	return sent
}
