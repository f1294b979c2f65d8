package leases

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework"
)

const (
	pageSize        = "1000"
	deletesInFlight = 8
	requestTimeout  = 20 * time.Second
)

type passOutcome struct{ listErr, deleteErr error }

// garbage is a lease as it was when it was found expired.
type garbage struct {
	key             types.NamespacedName
	uid             types.UID
	resourceVersion string
}

// pass lists the leases and deletes the expired ones. A failed list ends it; a failed delete does not.
func (c *Collector) pass(ctx context.Context) passOutcome {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return passOutcome{listErr: context.Cause(ctx)}
	}
	found, err := c.findGarbage(ctx)
	if err != nil {
		return passOutcome{listErr: err}
	}
	if c.config.DryRun {
		c.spare(found)
		return passOutcome{}
	}
	var deletes errgroup.Group
	deletes.SetLimit(deletesInFlight)
	for _, g := range found {
		deletes.Go(func() error { return c.cull(ctx, g) })
	}
	return passOutcome{deleteErr: deletes.Wait()}
}

func (c *Collector) findGarbage(ctx context.Context) ([]garbage, error) {
	// The time is read first: a lease that runs out while the list is under way may since have been renewed.
	cutoff := instantOf(c.env.Now().Add(-c.config.Grace))
	var (
		found            []garbage
		matched, undated int
		next             string
	)
	for more := true; more; more = next != "" {
		request := c.client.Get().Namespace(c.config.Namespace).Resource("leases").
			Param("labelSelector", c.config.LabelSelector).Param("limit", pageSize)
		if next != "" {
			request.Param("continue", next)
		}
		var page coordinationv1.LeaseList
		if err := c.send(ctx, "list", request).Into(&page); err != nil {
			return nil, err
		}
		for i := range page.Items {
			l := &page.Items[i]
			if t := termOf(l); t.malformed() {
				undated++
			} else if t.stamped && t.expiry() <= cutoff && l.DeletionTimestamp == nil {
				found = append(found, garbage{types.NamespacedName{Namespace: l.Namespace, Name: l.Name}, l.UID, l.ResourceVersion})
			}
		}
		matched += len(page.Items)
		next = page.Continue
	}
	c.loop.Do(func() {
		c.passes++
		c.undated, c.matched = undated, c.matched || matched > 0
	})
	return found, nil
}

// spare counts each lease once, however many passes in a row find it.
func (c *Collector) spare(found []garbage) {
	spared, fresh := make(map[types.UID]bool, len(found)), 0
	for _, g := range found {
		spared[g.uid] = true
		if !c.spared[g.uid] {
			fresh++
		}
	}
	c.spared = spared
	c.loop.Do(func() { c.wouldCull += fresh })
}

func (c *Collector) cull(ctx context.Context, g garbage) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	options := &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &g.uid, ResourceVersion: &g.resourceVersion}}
	err := c.send(ctx, "delete", c.client.Delete().Namespace(g.key.Namespace).Resource("leases").Name(g.key.Name).Body(options)).Error()
	code, _ := answerOf(err)
	c.loop.Do(func() {
		switch code {
		case http.StatusOK:
			c.culled++
			err = nil
		case http.StatusNotFound:
			c.alreadyGone++
			err = nil
		case http.StatusConflict:
			c.conflicts++
			err = nil
		case 0, http.StatusGatewayTimeout:
			c.maybe++ // the server may have acted on it
		}
	})
	if err != nil {
		return fmt.Errorf("delete lease %s: %w", g.key, err)
	}
	return nil
}

// send makes one request on the wire. The client's own retries are off, as they would hide each 429.
func (c *Collector) send(ctx context.Context, verb string, request *rest.Request) rest.Result {
	bounded, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	began := c.env.Now()
	result := request.MaxRetries(0).Do(bounded)
	call := framework.Call{Verb: verb, Duration: c.env.Now().Sub(began)}
	call.Code, call.Reason = answerOf(result.Error())
	if call.Code != 0 || ctx.Err() == nil {
		c.loop.Do(func() { c.calls.add(call) })
	}
	return result
}

// answerOf returns the HTTP code and the Status reason behind an error. The code is 0 if no answer came.
func answerOf(err error) (code int, reason string) {
	var status apierrors.APIStatus
	switch {
	case err == nil:
		return http.StatusOK, ""
	case errors.As(err, &status):
		return int(status.Status().Code), string(status.Status().Reason)
	default:
		return 0, ""
	}
}
