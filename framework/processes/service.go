package processes

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
)

// service stands in for a Service that webhooks name. It points those webhooks at its own server, the front,
// which passes their calls on to a process. So the webhooks stay as they are when replicas and processes come and go.
type service struct {
	set *Set
	// name is NAMESPACE/NAME.
	name   string
	client dynamic.Interface

	front *http.Server
	url   string
	// authority is the PEM certificate by which the API server trusts the front.
	authority []byte

	alive   context.Context
	end     context.CancelFunc
	working sync.WaitGroup

	// unsettled is set from a change of a webhook until the API server is known to have seen the change.
	unsettled atomic.Bool
	// named is set once a webhook has named the Service, and lost once another program has pointed such a webhook elsewhere.
	named, lost atomic.Bool
	// redirectedDefinitions has their names. Any later manifest of one must be redirected too, or its Service would be added to the URL.
	redirectedDefinitions sync.Map

	// These are guarded by the set's lock. The processes are in the order of their starts.
	processes []*Process
	turn      int
}

// join makes the process the latest to stand in for a Service. Call [service.leave], even after an error.
func (p *Process) join(ctx context.Context, name string) (err error) {
	set := p.set
	set.joining.Lock()
	defer set.joining.Unlock()
	s, exists := set.services[name]
	if !exists {
		s, err = newService(set, name)
	}
	if err != nil {
		return err
	}
	set.edit(func() {
		set.services[name] = s
		s.processes = append(s.processes, p)
		p.services = append(p.services, s)
	})
	if exists {
		return nil
	}
	return s.begin(ctx)
}

func newService(set *Set, name string) (*service, error) {
	client, err := dynamic.NewForConfig(set.cluster.Config())
	if err != nil {
		return nil, err
	}
	s := &service{set: set, name: name, client: client}
	s.alive, s.end = context.WithCancel(context.Background())
	return s, s.openFront()
}

// leave takes a process out. After the last one, the webhooks get their Service back. It may be repeated.
func (s *service) leave(ctx context.Context, p *Process) error {
	s.set.joining.Lock()
	defer s.set.joining.Unlock()
	var isLast bool
	s.set.edit(func() {
		isLast = slices.Equal(s.processes, []*Process{p})
		s.processes = slices.DeleteFunc(s.processes, func(other *Process) bool { return other == p })
		if isLast {
			delete(s.set.services, s.name)
		}
	})
	if !isLast {
		return nil
	}
	s.end()
	_ = s.front.Close() // its calls have nowhere to go
	s.working.Wait()
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return editAllWebhooks(ctx, s.client, s.restore)
}

// begin redirects the webhooks that exist, even those that lead to another run, and then follows the cluster for new ones.
func (s *service) begin(ctx context.Context) error {
	var unserved []string
	takeOver := func(object *unstructured.Unstructured) bool {
		changed := s.takeOver(object)
		if changed && hasInvalidBundle(object) {
			unserved = append(unserved, object.GetName())
		}
		return changed
	}
	for _, kind := range webhookKinds() {
		version, err := editEach(ctx, s.client, kind, takeOver)
		if err != nil {
			return err
		}
		s.working.Go(func() { s.follow(kind, version) })
	}
	return s.awaitServed(ctx, unserved)
}

// follow redirects the objects that arrive or change after a resource version, until the service ends.
func (s *service) follow(kind webhookKind, version string) {
	s.watch(kind, version)
	wait.UntilWithContext(s.alive, func(ctx context.Context) {
		if version, err := editEach(ctx, s.client, kind, s.redirect); err == nil {
			s.watch(kind, version)
		}
	}, time.Second)
}

// watch returns when its watch ends or an edit fails.
func (s *service) watch(kind webhookKind, version string) {
	watch, err := s.client.Resource(kind.GroupVersionResource).Watch(s.alive, metav1.ListOptions{ResourceVersion: version})
	if err != nil {
		return
	}
	defer watch.Stop()
	for event := range watch.ResultChan() {
		object, isObject := event.Object.(*unstructured.Unstructured)
		if !isObject {
			return
		}
		if err := editWebhooks(s.alive, s.client, kind, object, s.redirect); err != nil {
			return
		}
	}
}

// CheckWebhooks returns an error unless webhooks have named each Service that the process stands in for, and have stayed with it.
func (p *Process) CheckWebhooks() error {
	var problems []error
	for _, s := range p.services {
		switch {
		case !s.named.Load():
			problems = append(problems, fmt.Errorf("no webhook named Service %s", s.name))
		case s.lost.Load():
			problems = append(problems, fmt.Errorf("another run or program took over a webhook of Service %s", s.name))
		}
	}
	return errors.Join(problems...)
}

// Redirect rewrites an object that is about to be applied, so that those of its webhooks that a process
// serves never point elsewhere. Objects that come any other way are rewritten just after they arrive.
// It also drops a placeholder for a caBundle, with which the API server would refuse the object or not serve its kind.
func (s *Set) Redirect(object *unstructured.Unstructured) {
	dropPlaceholders(object)
	s.redirect(object)
}

func (s *Set) redirect(object *unstructured.Unstructured) (changed bool) {
	for _, service := range s.allServices() {
		changed = service.redirect(object) || changed
	}
	return changed
}

// Settle returns once the API server calls every webhook that [Set.Redirect] has rewritten.
// With rescan it first looks for webhooks that came another way, such as through kubectl.
func (s *Set) Settle(ctx context.Context, rescan bool) error {
	for _, service := range s.allServices() {
		if rescan {
			if err := editAllWebhooks(ctx, service.client, service.redirect); err != nil {
				return err
			}
		}
		if err := service.settle(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *Set) allServices() []*service {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.services))
}
