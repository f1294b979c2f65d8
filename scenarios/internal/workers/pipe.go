package workers

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
)

const (
	pipeLabel = "plimsoll.dev/pipe"
	// partSize is half of what an object may hold.
	partSize = 512 << 10
)

var secrets = &objects.Resource{APIVersion: "v1", Kind: "Secret", Plural: "secrets", Namespaced: true}

// pipe carries messages one way, in order and each once, as numbered Secrets that the reader deletes.
// They are Secrets because a share may hold those of the scenario, or a token.
type pipe[T any] struct {
	client          *objects.Client
	namespace, name string

	mu   sync.Mutex
	next int
}

// pipes returns one end of each of a worker's two.
func pipes(client *objects.Client, runID string, worker int) (*pipe[order], *pipe[report]) {
	return &pipe[order]{client: client, namespace: Namespace(runID), name: fmt.Sprint("to-", worker)},
		&pipe[report]{client: client, namespace: Namespace(runID), name: fmt.Sprint("from-", worker)}
}

func (p *pipe[T]) part(n int) string { return fmt.Sprint(p.name, "-", n) }

// send leaves the pipe broken if it fails.
func (p *pipe[T]) send(ctx context.Context, message *T) error {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	if err := cmp.Or(json.NewEncoder(packer).Encode(message), packer.Close()); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for ; packed.Len() > 0; p.next++ {
		secret := &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: p.namespace, Name: p.part(p.next), Labels: map[string]string{pipeLabel: p.name}},
			Data:       map[string][]byte{"part": packed.Next(partSize)},
		}
		if packed.Len() > 0 {
			secret.Data["more"] = nil
		}
		patient, cancel := context.WithTimeout(ctx, silence)
		err := persist(patient, func() error { _, err := p.client.Create(patient, secrets, secret); return err })
		if cancel(); err != nil {
			return err
		}
	}
	return nil
}

// ignored reports whether the part that was sent n parts ago is still unread.
func (p *pipe[T]) ignored(ctx context.Context, n int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, err := p.client.Get(ctx, secrets, p.namespace, p.part(p.next-n))
	return err == nil
}

// receive calls handle with each message, until ctx ends or the pipe breaks.
func (p *pipe[T]) receive(ctx context.Context, handle func(*T)) error {
	var packed bytes.Buffer
	take := func(name string) error {
		var secret corev1.Secret
		if err := persist(ctx, func() error { return p.client.Read(ctx, secrets, p.namespace, name, &secret) }); err != nil {
			return err
		}
		packed.Write(secret.Data["part"])
		if _, more := secret.Data["more"]; !more {
			var message T
			unpacker, err := gzip.NewReader(&packed)
			if err == nil {
				err = json.NewDecoder(unpacker).Decode(&message)
			}
			if packed = (bytes.Buffer{}); err != nil {
				return fmt.Errorf("message %s cannot be read: %w", name, err)
			}
			handle(&message)
		}
		return persist(ctx, func() error { return p.client.Delete(ctx, secrets, p.namespace, name, objects.Deletion{}) })
	}
	return persist(ctx, func() (broken error) {
		_, err := p.client.Await(ctx, secrets, p.namespace, objects.Selector{Labels: pipeLabel + "=" + p.name}, func(present objects.Present) bool {
			names := map[string]bool{}
			for _, secret := range present {
				names[secret.Name] = true
			}
			for ; broken == nil && names[p.part(p.next)]; p.next++ {
				broken = take(p.part(p.next))
			}
			return broken != nil
		})
		return cmp.Or(broken, err)
	})
}

// persist outlasts the client's own patience with a cluster that gives no answer, which may be a fault of the scenario's.
func persist(ctx context.Context, try func() error) error {
	for {
		if err := try(); !errors.Is(err, objects.ErrNoAnswer) || ctx.Err() != nil {
			return err
		}
	}
}
