package leases

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework"
)

const (
	pageSize        = "1000"
	deletesInFlight = 8
	requestTimeout  = 20 * time.Second
)

// pass is the result of one list, and of the deletes that followed it. It is recorded, so its fields keep their names.
type pass struct {
	Matched, Undated, WouldCull int
	Calls                       []framework.WatchRequest
	ListError, DeleteError      string
	DeleteRefused               bool
}

// expiredLease is a lease as it was when it was found expired.
type expiredLease struct {
	key             types.NamespacedName
	uid             types.UID
	resourceVersion string
}

// sweeper makes the passes, one at a time.
type sweeper struct {
	config CollectorConfig
	env    *framework.Env
	client rest.Interface
	close  func()
	// wouldDelete is what the last dry run would have deleted.
	wouldDelete map[types.UID]bool

	// mu guards the calls of the pass under way.
	mu   sync.Mutex
	pass pass
}

func newSweeper(env *framework.Env, config CollectorConfig) (*sweeper, error) {
	cluster := env.Config()
	cluster.ContentType = runtime.ContentTypeProtobuf
	transport, err := rest.HTTPClientFor(cluster)
	if err != nil {
		return nil, err
	}
	client, err := coordinationclient.NewForConfigAndClient(cluster, transport)
	if err != nil {
		return nil, err
	}
	closeConnections := func() { utilnet.CloseIdleConnectionsFor(transport.Transport) }
	return &sweeper{config: config, env: env, client: client.RESTClient(), close: closeConnections}, nil
}

// sweep lists the leases and deletes the expired ones. A failed list ends it; a failed delete does not.
// Only a refused list is an error.
func (s *sweeper) sweep(ctx context.Context) (pass, error) {
	s.pass = pass{}
	found, err := s.findExpired(ctx)
	switch {
	case err != nil:
		s.pass.ListError = err.Error()
		if refused(err) {
			return s.pass, fmt.Errorf("cannot list %s: %w", s.config.describe(), err)
		}
	case s.config.DryRun:
		s.countDryRun(found)
	default:
		var deletes errgroup.Group
		deletes.SetLimit(deletesInFlight)
		for _, expired := range found {
			deletes.Go(func() error { return s.deleteLease(ctx, expired) })
		}
		if err := deletes.Wait(); err != nil {
			s.pass.DeleteError, s.pass.DeleteRefused = err.Error(), refused(err)
		}
	}
	return s.pass, nil
}

func (s *sweeper) findExpired(ctx context.Context) (found []expiredLease, _ error) {
	// The time is read first: a lease that runs out while the list is under way may since have been renewed.
	cutoff := instantOf(s.env.Now().Add(-s.config.Grace))
	continueToken := ""
	for {
		page, err := s.listPage(ctx, continueToken)
		if err != nil {
			return nil, err
		}
		s.pass.Matched += len(page.Items)
		for i := range page.Items {
			l := &page.Items[i]
			t := termOf(l)
			if t.malformed() {
				s.pass.Undated++
			} else if t.stamped && t.expiry() <= cutoff && l.DeletionTimestamp == nil {
				found = append(found, expiredLease{types.NamespacedName{Namespace: l.Namespace, Name: l.Name}, l.UID, l.ResourceVersion})
			}
		}
		if page.Continue == "" {
			return found, nil
		}
		continueToken = page.Continue
	}
}

func (s *sweeper) listPage(ctx context.Context, continueToken string) (*coordinationv1.LeaseList, error) {
	request := s.client.Get().Namespace(s.config.Namespace).Resource("leases").
		Param("labelSelector", s.config.LabelSelector).Param("limit", pageSize)
	if continueToken != "" {
		request.Param("continue", continueToken)
	}
	var page coordinationv1.LeaseList
	return &page, s.send(ctx, "list", request).Into(&page)
}

// countDryRun counts what a dry run would delete. It counts each lease once, however many passes in a row find it.
func (s *sweeper) countDryRun(found []expiredLease) {
	wouldDelete := make(map[types.UID]bool, len(found))
	for _, expired := range found {
		wouldDelete[expired.uid] = true
		if !s.wouldDelete[expired.uid] {
			s.pass.WouldCull++
		}
	}
	s.wouldDelete = wouldDelete
}

// deleteLease deletes a lease, unless it was renewed or made anew since the list.
func (s *sweeper) deleteLease(ctx context.Context, expired expiredLease) error {
	options := &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &expired.uid, ResourceVersion: &expired.resourceVersion}}
	request := s.client.Delete().Namespace(expired.key.Namespace).Resource("leases").Name(expired.key.Name).Body(options)
	err := s.send(ctx, "delete", request).Error()
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		return fmt.Errorf("delete lease %s: %w", expired.key, err)
	}
	return nil
}

// send makes one request on the wire. The client's own retries are off, as they would hide each 429.
func (s *sweeper) send(ctx context.Context, verb string, request *rest.Request) rest.Result {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	began := s.env.Now()
	result := request.MaxRetries(0).Do(ctx)
	call := framework.WatchRequest{Verb: verb, Duration: s.env.Now().Sub(began)}
	call.Code, call.Reason = answerOf(result.Error())
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pass.Calls = append(s.pass.Calls, call)
	return result
}

// refused reports whether asking again would get the same answer.
func refused(err error) bool { return apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) }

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
