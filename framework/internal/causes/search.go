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
	return &search{
		cluster:  cluster,
		suspects: suspects,
		missing:  missing,
		lists:    map[hub.Key]list{},
		objects:  map[Ref]*object{},
		noted:    map[*object]bool{},
	}
}

// searchNamespace looks for causes in one namespace, or in all if the name is empty.
func (s *search) searchNamespace(ctx context.Context, namespace string) {
	s.namespace, s.requests = namespace, 0
	// Pending pods have a list of their own, so that thousands of healthy ones cannot hide them.
	candidates := slices.Concat(
		s.list(ctx, "v1", podKind, "status.phase=Pending").Items,
		s.list(ctx, "v1", podKind, "status.phase!=Pending,status.phase!=Succeeded").Items,
		s.list(ctx, "apps/v1", "ReplicaSet", "").Items,
		s.list(ctx, "v1", claimKind, "").Items)
	s.noteSuspects(ctx)
	for _, o := range candidates {
		s.consider(ctx, o)
	}
	for _, event := range s.list(ctx, "v1", "Event", otherEvents).Items {
		s.consider(ctx, s.find(ctx, event.InvolvedObject.Ref))
	}
}

// noteSuspects notes the trouble of the suspects in the namespace, and of their owners.
func (s *search) noteSuspects(ctx context.Context) {
	unlisted := 0
	for _, suspect := range s.suspects {
		if s.namespace != "" && suspect.Namespace != s.namespace {
			continue
		}
		if s.objects[suspect.identity()] == nil {
			unlisted++
			if unlisted > suspectsRead {
				s.partial = true
				continue
			}
		}
		o := s.find(ctx, suspect)
		for depth := 0; o != nil && depth < deepestChain; depth++ {
			s.note(ctx, o)
			o = s.find(ctx, o.owner())
		}
	}
}

// consider notes the trouble of an object that is no suspect, if it has a bearing on one or on the missing pods.
func (s *search) consider(ctx context.Context, o *object) {
	if o == nil || s.noted[o] || o.healthy() {
		return
	}
	if s.makesMissingPods(ctx, o) || s.belowSuspect(ctx, o) {
		s.note(ctx, o)
	}
}

// belowSuspect reports whether the object is a suspect, or is owned by one at any depth.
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
	makes := func(pods Pods) bool {
		selector, err := labels.Parse(pods.LabelSelector)
		inNamespace := pods.Namespace == "" || pods.Namespace == o.ref.Namespace
		return err == nil && inNamespace && selector.Matches(o.Spec.Template.Metadata.Labels)
	}
	return o.lacksPods() && slices.ContainsFunc(s.missing, makes) && o.trouble(s.lastEvent(ctx, o)).rank == root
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

// lastEvent returns the object's latest Event, or an empty one.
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
	if o := s.known(ref); o != nil || ref.Name == "" {
		return o
	}
	// The lists of pods leave out those that have succeeded.
	listIsPartial := ref.Kind == podKind || s.list(ctx, ref.APIVersion, ref.Kind, "").Metadata.Continue != ""
	if listIsPartial && s.known(ref) == nil {
		key, o := hub.Key{APIVersion: ref.APIVersion, Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name}, new(object)
		found := s.get(ctx, key, o)
		if found {
			s.keep(o, ref.APIVersion, ref.Kind)
		}
	}
	return s.known(ref)
}

// known returns an object that has been read, or nil.
func (s *search) known(ref Ref) *object {
	if o := s.objects[ref.identity()]; o != nil {
		return o
	}
	return s.objects[Ref{Kind: ref.Kind, Name: ref.Name}] // an owner may have no namespace
}

func (s *search) list(ctx context.Context, apiVersion, kind, fieldSelector string) list {
	key := hub.Key{APIVersion: apiVersion, Kind: kind, Namespace: s.namespace, FieldSelector: fieldSelector}
	page, asked := s.lists[key]
	if !asked {
		s.get(ctx, key, &page)
		for i, o := range page.Items {
			page.Items[i] = s.keep(o, apiVersion, kind)
		}
		s.lists[key] = page
		s.partial = s.partial || page.Metadata.Continue != ""
	}
	return page
}

// keep stores an object that was read. If it was read before, keep returns the earlier copy.
func (s *search) keep(o *object, apiVersion, kind string) *object {
	o.ref = Ref{apiVersion, kind, o.Metadata.Namespace, o.Metadata.Name}
	if s.objects[o.ref.identity()] == nil {
		s.objects[o.ref.identity()] = o
	}
	return s.objects[o.ref.identity()]
}

func (s *search) get(ctx context.Context, key hub.Key, into any) bool {
	s.requests++
	if s.requests > mostRequests || ctx.Err() != nil {
		s.partial = true
		return false
	}
	err := s.cluster.Get(ctx, key, "", into)
	// A custom resource may give a field another type. The other fields are decoded all the same.
	_, hasOtherType := errs.As[*json.UnmarshalTypeError](err)
	return err == nil || hasOtherType
}
