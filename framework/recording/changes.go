package recording

import (
	"context"
	"encoding/json"
	"io"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/plimsoll/plimsoll/framework/internal/hub"
	"github.com/plimsoll/plimsoll/framework/internal/journalfile"
	"github.com/plimsoll/plimsoll/internal/redact"
	"github.com/plimsoll/plimsoll/reports"
)

// ErrCut marks a recording that ends before its run did. What was read up to there is good.
var ErrCut = journalfile.ErrCut

// change is one recorded change of an object.
type change struct {
	reports.Object
	resourceVersion           string
	at                        time.Time
	deleted, initial, partial bool
	// These decode the object. They must be called before the next change is read.
	metadata func() (metav1.ObjectMeta, error)
	object   func() (*unstructured.Unstructured, error)
}

// changes reads the changes of objects, and the requests of processes, in the order of the recording.
func changes(ctx context.Context, recording io.Reader, each func(change) error, eachRequest func(*request)) error {
	streams := map[int]hub.Opening{}
	redactor := redact.New() // a recording of an older release was not redacted
	return journalfile.Read(recording, func(e journalfile.Entry) error {
		stream, open := streams[e.ID]
		switch e.Kind {
		case journalfile.Opened:
			err := json.Unmarshal(e.Data, &stream)
			streams[e.ID] = stream
			return err
		case journalfile.Closed:
			delete(streams, e.ID)
		case journalfile.Announced:
			r, err := decodeRequest(e.Data)
			if err != nil {
				return err
			}
			if r != nil {
				eachRequest(r)
			}
		case journalfile.Put, journalfile.Deleted:
			if !open {
				break // as in a replay
			}
			changed, err := hub.Changed(e)
			if err != nil {
				return err
			}
			err = each(change{
				Object:          reports.Object{Cluster: stream.Cluster, Kind: stream.Kind, Namespace: changed.Namespace, Name: changed.Name},
				resourceVersion: changed.ResourceVersion, at: e.At,
				deleted: e.Kind == journalfile.Deleted, initial: e.Flags&journalfile.Initial != 0, partial: e.Flags&journalfile.Partial != 0,
				metadata: func() (metav1.ObjectMeta, error) { return hub.Metadata(e) },
				object: func() (*unstructured.Unstructured, error) {
					object, err := stream.Unstructured(e.Data, e.Flags&journalfile.Protobuf != 0)
					if err != nil {
						return nil, err
					}
					return redacted(redactor, object)
				},
			})
			if err != nil {
				return err
			}
		}
		return ctx.Err()
	})
}

func redacted(redactor *redact.Redactor, object map[string]any) (*unstructured.Unstructured, error) {
	data, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	var result unstructured.Unstructured
	err = kjson.Unmarshal(redactor.JSON(data), &result.Object)
	return &result, err
}
