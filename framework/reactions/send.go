package reactions

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/sent"
	"github.com/plimsoll/plimsoll/internal/kube"
)

var errReplyLost = errors.New("the reply was lost, and the patch is not safe to repeat")

// reply is how a write went.
type reply struct {
	// version is the object's after a patch.
	version string
	// outdated says that the object has changed or gone since the version that the write named.
	outdated bool
	err      error
}

// send writes to one version of an object. late is how long ago that was due.
func (r *Reactor) send(ctx context.Context, target *version, late time.Duration) reply {
	request := kube.Request{
		Path:       r.resource.Path(target.meta.Namespace, target.meta.Name),
		Collection: r.resource.Path(target.meta.Namespace, ""),
		Secret:     r.resource.APIVersion == "v1" && r.resource.Kind == "Secret",
	}
	if r.spec.Delete {
		return r.sendDeletion(ctx, request, target, late)
	}
	return r.sendPatch(ctx, request, target, late)
}

func (r *Reactor) sendPatch(ctx context.Context, request kube.Request, target *version, late time.Duration) reply {
	body, err := r.patch.body(target, r.env.Now())
	if err != nil {
		return reply{err: fmt.Errorf("the patch could not be computed: %w", err)}
	}
	request.Method, request.ContentType, request.Body = http.MethodPatch, string(r.patch.contentType), body
	request.Query = "fieldValidation=Strict&fieldManager=plimsoll"
	if r.spec.Subresource != "" {
		request.Path += "/" + r.spec.Subresource
	}
	if r.spec.Subresource == "scale" {
		request.Accept = kube.JSON
	}
	request.Finished = r.startTimer("patch", late)
	answer, err := r.client.Do(ctx, request)
	switch {
	case apierrors.IsConflict(err) && answer.Uncertain && !r.patch.repeatable:
		return reply{err: errReplyLost}
	case isOutdated(err):
		return reply{outdated: true}
	case err != nil:
		return reply{err: err}
	}
	var written metav1.PartialObjectMetadata
	if err := kube.Decode(answer.Body, &written); err != nil {
		return reply{err: err}
	}
	if r.spec.Subresource == "scale" {
		written.Labels = target.meta.Labels // a Scale has none
	}
	r.env.Wrote(framework.Write{
		APIVersion: r.spec.APIVersion, Kind: r.spec.Kind, Namespace: target.meta.Namespace, Name: target.meta.Name,
		ResourceVersion: written.ResourceVersion, Labels: written.Labels,
	})
	return reply{version: written.ResourceVersion}
}

func (r *Reactor) sendDeletion(ctx context.Context, request kube.Request, target *version, late time.Duration) reply {
	if r.options.BeforeDelete != nil {
		if err := r.options.BeforeDelete(ctx, &target.meta); err != nil {
			return reply{err: err}
		}
	}
	request.Method, request.ContentType = http.MethodDelete, kube.JSON
	request.Body, _ = json.Marshal(metav1.DeleteOptions{ // these always encode
		PropagationPolicy: ptr.To(metav1.DeletePropagationBackground),
		Preconditions:     &metav1.Preconditions{UID: &target.meta.UID, ResourceVersion: &target.meta.ResourceVersion},
	})
	request.Finished = r.startTimer("delete", late)
	answer, err := r.client.Do(ctx, request)
	earlierAttemptDeleted := answer.Uncertain && apierrors.IsNotFound(err)
	switch {
	case err == nil, earlierAttemptDeleted:
		return reply{}
	case isOutdated(err):
		return reply{outdated: true}
	}
	return reply{err: err}
}

func isOutdated(err error) bool { return apierrors.IsConflict(err) || apierrors.IsNotFound(err) }

// startTimer returns the function that tells the measurements of a request, which is timed from when it was due.
func (r *Reactor) startTimer(verb string, late time.Duration) func(kube.Attempts) {
	began := r.env.Now()
	return func(attempts kube.Attempts) {
		service := r.env.Now().Sub(began)
		request := sent.Request{
			Verb: verb, Resource: path.Join(r.resource.Plural, r.spec.Subresource),
			Latency: late + service, Service: service, Retries: attempts.Retries,
		}
		for _, err := range attempts.Failures {
			if !isOutdated(err) && !kube.Racing(err) {
				request.Errors = append(request.Errors, kube.StatusCode(err))
			}
		}
		sent.Requests.Announce(r.env, request)
	}
}
