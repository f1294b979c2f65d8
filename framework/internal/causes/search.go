package causes

import (
	"context"
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/plimsoll/plimsoll/framework/internal/hub"
	"github.com/plimsoll/plimsoll/internal/errs"
)

const (
	// mostRequests bounds the search of one namespace, as each request reads one page at the most.
	mostRequests = 25
	// suspectsRead is how many suspects of a namespace are read, with their owners, if the lists do not have them.
	suspectsRead = 5
	// deepestChain ends a cycle of owner references.
	deepestChain = 8
)

// The Events that are read, as field selectors. A pod's condition tells of its scheduling, and a claim's Events are mostly Normal.
const (
	podEvents   = "type=Warning,involvedObject.kind=Pod,reason!=FailedScheduling"
	claimEvents = "involvedObject.kind=" + claimKind
	otherEvents = "type=Warning,involvedObject.kind!=Pod"
)

// search finds the objects in trouble, and keeps those that are a suspect, own one, or are owned by one.
type search struct {
	cluster  Getter
	suspects []Ref
	missing  []Pods

	namespace string
	requests  int
	lists     map[hub.Key]list
	objects   map[Ref]*object
	noted     map[*object]bool

	found []cause
	// partial is set if there was more than the search could read.
	partial bool
}

type list struct {
	Metadata struct{ Continue string }
	Items    []*object
}

func newSearch(cluster Getter, suspects []Ref, missing []Pods) *search {
	return &search{cluster: cluster, suspects: suspects, missing: missing, lists: map[hub.Key]list{}, objects: map[Ref]*object{}, noted: map[*object]bool{}}
}

func (s *search) cover(ctx context.Context, namespace string) {
	s.namespace, s.requests = namespace, 0
	// Pending pods have a page to themselves, so that thousands of healthy ones cannot hide them.
	candidates := slices.Concat(
		s.list(ctx, "v1", podKind, "status.phase=Pending").Items,
		s.list(ctx, "v1", podKind, "status.phase!=Pending,status.phase!=Succeeded").Items,
		s.list(ctx, "apps/v1", "ReplicaSet", "").Items,
		s.list(ctx, "v1", claimKind, "").Items)
	read := 0
	for _, suspect := range s.suspects {
		if namespace != "" && suspect.Namespace != namespace {
			continue
		}
		if s.objects[suspect.identity()] == nil {
			if read++; read > suspectsRead {
				s.partial = true
				continue
			}
		}
		for o, depth := s.find(ctx, suspect), 0; o != nil && depth < deepestChain; o, depth = s.find(ctx, o.owner()), depth+1 {
			s.note(ctx, o)
		}
	}
	for _, o := range candidates {
		s.consider(ctx, o)
	}
	for _, event := range s.list(ctx, "v1", "Event", otherEvents).Items {
		s.consider(ctx, s.find(ctx, event.InvolvedObject.Ref))
	}
}

func (s *search) consider(ctx context.Context, o *object) {
	if o != nil && !s.noted[o] && !o.healthy() && (s.makesMissingPods(ctx, o) || s.belowSuspect(ctx, o)) {
		s.note(ctx, o)
	}
}

func (s *search) belowSuspect(ctx context.Context, o *object) bool {
	isSuspect := func(r Ref) bool {
		_, is := slices.BinarySearchFunc(s.suspects, r, Ref.compare)
		return is
	}
	for depth := 0; o != nil && len(s.suspects) > 0 && depth < deepestChain; depth++ {
		if isSuspect(o.ref) {
			return true
		}
		o = s.find(ctx, o.owner())
	}
	return false
}

func (s *search) makesMissingPods(ctx context.Context, o *object) bool {
	return o.lacksPods() && slices.ContainsFunc(s.missing, func(pods Pods) bool {
		selector, err := labels.Parse(pods.LabelSelector)
		return err == nil && selector.Matches(o.Spec.Template.Metadata.Labels) && (pods.Namespace == "" || pods.Namespace == o.ref.Namespace)
	}) && o.trouble(s.lastEvent(ctx, o)).rank == root
}

// note records an object's own trouble, and that of the claims which it waits for.
func (s *search) note(ctx context.Context, o *object) {
	if o == nil || s.noted[o] || o.healthy() {
		return
	}
	s.noted[o] = true
	if c := o.trouble(s.lastEvent(ctx, o)); c.state != "" {
		s.found = append(s.found, c)
	}
	for _, volume := range o.Spec.Volumes {
		s.note(ctx, s.find(ctx, Ref{"v1", claimKind, o.ref.Namespace, volume.PersistentVolumeClaim.ClaimName}))
	}
}

// lastEvent returns an empty one if there is none.
func (s *search) lastEvent(ctx context.Context, o *object) event {
	selector := otherEvents
	switch o.ref.Kind {
	case podKind:
		selector = podEvents
	case claimKind:
		selector = claimEvents
	}
	var last event
	for _, e := range s.list(ctx, "v1", "Event", selector).Items {
		if e.InvolvedObject.UID == o.Metadata.UID && e.time() >= last.time() {
			last = e.event
		}
	}
	return last
}

// identity leaves out the version, as references to one object may differ in it.
func (r Ref) identity() Ref { return Ref{Kind: r.Kind, Namespace: r.Namespace, Name: r.Name} }

// find returns an object from the list of its kind, and asks for it by name only if that list was cut short.
func (s *search) find(ctx context.Context, ref Ref) *object {
	known := func() *object {
		if o := s.objects[ref.identity()]; o != nil {
			return o
		}
		return s.objects[Ref{Kind: ref.Kind, Name: ref.Name}] // an owner may have no namespace
	}
	if o := known(); o != nil || ref.Name == "" {
		return o
	}
	if cut := ref.Kind == podKind || s.list(ctx, ref.APIVersion, ref.Kind, "").Metadata.Continue != ""; cut && known() == nil {
		if o := new(object); s.get(ctx, hub.Key{APIVersion: ref.APIVersion, Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name}, o) {
			s.keep(o, ref.APIVersion, ref.Kind)
		}
	}
	return known()
}

func (s *search) list(ctx context.Context, apiVersion, kind, fieldSelector string) list {
	key := hub.Key{APIVersion: apiVersion, Kind: kind, Namespace: s.namespace, FieldSelector: fieldSelector}
	page, asked := s.lists[key]
	if !asked {
		s.get(ctx, key, &page)
		for i, o := range page.Items {
			page.Items[i] = s.keep(o, apiVersion, kind)
		}
		s.lists[key], s.partial = page, s.partial || page.Metadata.Continue != ""
	}
	return page
}

// keep returns the one record of an object.
func (s *search) keep(o *object, apiVersion, kind string) *object {
	o.ref = Ref{apiVersion, kind, o.Metadata.Namespace, o.Metadata.Name}
	if s.objects[o.ref.identity()] == nil {
		s.objects[o.ref.identity()] = o
	}
	return s.objects[o.ref.identity()]
}

func (s *search) get(ctx context.Context, key hub.Key, into any) bool {
	if s.requests++; s.requests > mostRequests || ctx.Err() != nil {
		s.partial = true
		return false
	}
	err := s.cluster.Get(ctx, key, "", into)
	// A custom resource may give a field another type. The other fields are decoded all the same.
	_, odd := errs.As[*json.UnmarshalTypeError](err)
	return err == nil || odd
}
