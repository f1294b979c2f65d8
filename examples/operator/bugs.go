package main

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// bug is a mistake that real operators make, and that passes their functional tests.
type bug string

const (
	// listBug reads from the API server where it should read from its cache.
	listBug bug = "list"
	// hotLoopBug writes a new time into the status at every reconcile, which brings on the next.
	hotLoopBug bug = "hot-loop"
	leakBug    bug = "leak"
	// duplicateBug gives a child a random name, and so makes a second if it crashes before it has noted the first.
	duplicateBug bug = "duplicate"
	// rbacBug records an Event, which its Role does not allow, and drops the error.
	rbacBug bug = "rbac"
)

func (b *bug) String() string { return string(*b) }

func (b *bug) Set(name string) error {
	*b = bug(name)
	if !slices.Contains([]bug{"", listBug, hotLoopBug, leakBug, duplicateBug, rbacBug}, *b) {
		return fmt.Errorf("there is no bug %q", name)
	}
	return nil
}

var leaked sync.Map

// misbehave does what the bugs add to a reconcile.
func (c *controller) misbehave(ctx context.Context, widget *unstructured.Unstructured) {
	switch c.bug {
	case listBug:
		_, _ = c.widgets.List(ctx, metav1.ListOptions{})
	case leakBug:
		leaked.Store(widget, bytes.Repeat([]byte{1}, 2<<20))
	case rbacBug:
		event := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Event"}}
		event.SetGenerateName(widget.GetName())
		_, _ = c.events.Create(ctx, event, metav1.CreateOptions{})
	default:
	}
}
