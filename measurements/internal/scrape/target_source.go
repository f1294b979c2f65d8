package scrape

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters/endpoint"
	"github.com/plimsoll/plimsoll/framework/processes"
)

// State says what can be expected of an [Instance].
type State int

// The states.
const (
	Serving State = iota
	// stateUnready may or may not answer.
	stateUnready
	// stateHeld is paused or about to be stopped. It is not asked, and no count is lost by that.
	stateHeld
	// stateStandby is about to take the place of another instance. It is not asked until then, or its gauges would add to the other's.
	stateStandby
	Ended
)

// Instance is one run of a process's replica, a pod, a component or a URL.
type Instance struct {
	// ID is never used again, and Name is for people.
	ID, Name string
	State    State
	Get      endpoint.Get
}

func (i Instance) mayAnswer() bool { return i.State == Serving || i.State == stateUnready }

// Finder lists the instances of a target. It is not safe for concurrent use.
type Finder struct {
	target Target
	env    *framework.Env
	client *endpoint.Client
	direct *http.Client
	ports  map[int]endpoint.Get
}

// NewFinder opens nothing yet.
func NewFinder(env *framework.Env, target Target) *Finder {
	return &Finder{target: target, env: env, ports: map[int]endpoint.Get{}}
}

// Close drops the connections.
func (f *Finder) Close() {
	if f.client != nil {
		f.client.Close()
	}
	if f.direct != nil {
		utilnet.CloseIdleConnectionsFor(f.direct.Transport)
	}
}

// Instances returns those that there are now. The path that a URL's Get takes is appended to the URL.
func (f *Finder) Instances(ctx context.Context) ([]Instance, error) {
	if f.client == nil {
		client, err := endpoint.NewClient(f.env.Config(), f.env.Options().Cluster)
		if err != nil {
			return nil, err
		}
		f.client = client
	}
	switch t := f.target; {
	case t.Pods != nil:
		return f.pods(ctx)
	case t.Component != "":
		return []Instance{{ID: string(t.Component), Name: string(t.Component), Get: f.client.Component(t.Component)}}, nil
	case t.URL != "":
		return f.url()
	default:
		return f.processRuns()
	}
}

func (f *Finder) url() ([]Instance, error) {
	t := f.target
	if f.direct == nil {
		client, err := rest.HTTPClientFor(&rest.Config{
			BearerTokenFile: t.BearerTokenFile,
			Dial:            new(net.Dialer).DialContext,
			TLSClientConfig: rest.TLSClientConfig{CAFile: t.CAFile, Insecure: t.InsecureSkipVerify},
		})
		if err != nil {
			return nil, err
		}
		f.direct = client
	}
	get := func(ctx context.Context, path, accept string) (endpoint.Body, error) {
		address := t.URL
		if path != "" {
			address = strings.TrimSuffix(address, "/") + path
		}
		return endpoint.Open(ctx, f.direct, address, "", accept)
	}
	return []Instance{{ID: "url", Name: "url", Get: get}}, nil
}

func (f *Finder) processRuns() (all []Instance, _ error) {
	t, set := f.target, f.env.Options().Processes
	for _, run := range set.Runs(t.Process) {
		port, hasPort := run.Ports[t.Port]
		if !hasPort {
			return nil, fmt.Errorf("process %s has no port %q", t.Process, t.Port)
		}
		if f.ports[port] == nil {
			f.ports[port] = f.client.Loopback(port, set.Token())
		}
		name := fmt.Sprintf("%s-%d", t.Process, run.Replica)
		all = append(all, Instance{ID: fmt.Sprint(run.ID), Name: name, State: stateOfRun(run), Get: f.ports[port]})
	}
	return all, nil
}

func stateOfRun(run processes.Run) State {
	switch run.State {
	case processes.Starting:
		return stateUnready
	case processes.Standby:
		return stateStandby
	case processes.Stopping, processes.Paused:
		return stateHeld
	case processes.Ended:
		return Ended
	default:
		return Serving
	}
}

func (f *Finder) pods(ctx context.Context) (all []Instance, _ error) {
	t := f.target
	running := metav1.ListOptions{LabelSelector: t.Pods.LabelSelector, FieldSelector: "status.phase=Running"}
	list, err := f.client.Core.Pods(t.Pods.Namespace).List(ctx, running)
	if err != nil {
		return nil, err
	}
	for i := range list.Items {
		pod := &list.Items[i]
		port := endpoint.PortOf(pod, t.Port)
		if port == 0 {
			return nil, fmt.Errorf("pod %s/%s has no port %q", pod.Namespace, pod.Name, t.Port)
		}
		instance := Instance{ID: string(pod.UID), Name: pod.Namespace + "." + pod.Name, Get: f.client.Pod(pod, t.HTTPS, port)}
		ready := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		})
		if !ready || pod.DeletionTimestamp != nil {
			instance.State = stateUnready
		}
		all = append(all, instance)
	}
	return all, nil
}
