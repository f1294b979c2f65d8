package objects

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/internal/kube"
	"github.com/plimsoll/plimsoll/internal/times"
)

// The API server answers 404 for a kind until its CustomResourceDefinition is established.
// For a while after that the definition is fresh, and the server sleeps for two seconds in each create of the kind.
const (
	freshTime = 2 * time.Second
	// establishTime is how long after its creation a definition may take. With several API servers it takes five seconds.
	establishTime = 10 * time.Second
	// lookTimeout bounds each request about definitions.
	lookTimeout = 3 * time.Second
	lookPeriod  = 20 * time.Millisecond
)

// NoteProgram tells the client that a user's program has run, which may have installed definitions.
func (c *Client) NoteProgram() {
	c.noteDefinitions(func(r *kube.Resource) bool { return (*Resource)(r).IsCustom() })
}

func (c *Client) noteDefinition(name string) {
	_, group, _ := strings.Cut(name, ".")
	c.noteDefinitions(func(r *kube.Resource) bool { return r.Group() == group })
}

// noteDefinitions forgets the kinds that may have been defined anew, as they may not be served yet, or not as before.
func (c *Client) noteDefinitions(affects func(*kube.Resource) bool) {
	c.api.Discovery().ForgetAll(affects)
	c.definitionsChanged.Store(true)
}

// AwaitChangedDefinitions is [Client.AwaitDefinitions] if the run may have installed a definition since the last such wait.
func (c *Client) AwaitChangedDefinitions(ctx context.Context) {
	if c.definitionsChanged.Load() {
		c.AwaitDefinitions(ctx)
	}
}

// AwaitDefinitions waits until none of the definitions that the cluster has now is fresh.
// It gives up if it cannot read them. The run may lack that right, and any other trouble is for the next step to report.
func (c *Client) AwaitDefinitions(ctx context.Context) {
	c.definitionsChanged.Store(false)
	c.awaitSelected(ctx, Selector{})
}

// AwaitCreatable waits until the cluster serves a kind, which it has until limit to do, and creates objects of it with no sleep.
// It sends no request for a built-in kind.
func (c *Client) AwaitCreatable(ctx context.Context, kind metav1.TypeMeta, limit time.Duration) error {
	if !(&Resource{APIVersion: kind.APIVersion, Kind: kind.Kind}).IsCustom() {
		return nil
	}
	c.api.Discovery().Forget(kind.APIVersion, kind.Kind) // a process may be installing it again
	r, err := c.Kinds().Await(ctx, kind.APIVersion, kind.Kind, limit)
	if err == nil {
		c.awaitSelected(ctx, Selector{Name: r.Plural + "." + r.Group()})
	}
	return err
}

// awaitSelected goes by the server's clock, which may differ from this machine's.
func (c *Client) awaitSelected(ctx context.Context, selector Selector) {
	request := kube.Request{Path: definitions.served().Path("", ""), Query: selector.query().Encode(), Accept: kube.AcceptMetadataList}
	body, now, err := c.look(ctx, request)
	var list metadataList
	if err != nil || kube.Decode(body, &list) != nil {
		return
	}
	var freshUntil time.Time
	for _, definition := range list.Items {
		if now.Sub(definition.CreationTimestamp.Time) > establishTime || definition.DeletionTimestamp != nil {
			continue
		}
		if until := c.AwaitEstablished(ctx, definition.Name).Add(freshTime); until.After(freshUntil) {
			freshUntil = until
		}
	}
	// Both times are in whole seconds, so the server's clock is read until it has ticked.
	for now.Before(freshUntil) {
		_, now, err = c.look(ctx, kube.Request{Path: "/version", Accept: kube.JSON})
		left := freshUntil.Sub(now)
		if err != nil || left <= 0 || left > freshTime+time.Second || !times.Sleep(ctx, max(left-time.Second, 2*lookPeriod)) {
			return
		}
	}
}

// AwaitEstablished returns when a definition was established, by the server's clock.
// That is the zero time if the definition cannot be read, or is not established in time.
func (c *Client) AwaitEstablished(ctx context.Context, name string) time.Time {
	ctx, cancel := context.WithTimeout(ctx, establishTime)
	defer cancel()
	for {
		var definition struct {
			Status struct{ Conditions []metav1.Condition }
		}
		body, _, err := c.look(ctx, kube.Request{Path: definitions.served().Path("", name), Accept: kube.JSON})
		if err != nil || json.Unmarshal(body, &definition) != nil {
			return time.Time{}
		}
		conditions := definition.Status.Conditions
		if meta.IsStatusConditionTrue(conditions, "Established") {
			return meta.FindStatusCondition(conditions, "Established").LastTransitionTime.Time
		}
		established := meta.FindStatusCondition(conditions, "Established")
		isRefused := meta.IsStatusConditionFalse(conditions, "NamesAccepted") || established != nil && established.Reason == "InvalidCABundle"
		if isRefused || !times.Sleep(ctx, lookPeriod) {
			return time.Time{}
		}
	}
}

// look sends a GET once, and returns the reply with the server's time.
func (c *Client) look(ctx context.Context, request kube.Request) (body []byte, now time.Time, err error) {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	request.Method = http.MethodGet
	response, err := c.api.Open(ctx, request)
	if err != nil {
		return nil, now, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	if err != nil {
		return nil, now, err
	}
	now, err = http.ParseTime(response.Header.Get("Date"))
	return body, now, err
}
