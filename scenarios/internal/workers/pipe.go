package workers

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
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

	mu sync.Mutex
	// next numbers the next part to send or to read. A long message has several parts.
	next int
}

// pipes returns the pipe to a worker and the pipe from it. Each side uses one end of each.
func pipes(client *objects.Client, runID string, worker int) (*pipe[order], *pipe[report]) {
	client = client.Within(anyOutage)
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
		if err := p.create(ctx, secret); err != nil {
			return err
		}
	}
	return nil
}

func (p *pipe[T]) create(ctx context.Context, secret *corev1.Secret) error {
	ctx, cancel := context.WithTimeout(ctx, maxSilence)
	defer cancel()
	_, err := p.client.Create(ctx, secrets, secret)
	return err
}

// isUnread reports whether the part that was sent n parts ago is still unread.
func (p *pipe[T]) isUnread(ctx context.Context, n int) bool {
	ctx, cancel := context.WithTimeout(ctx, maxSilence/2)
	defer cancel()
	p.mu.Lock()
	defer p.mu.Unlock()
	_, err := p.client.Get(ctx, secrets, p.namespace, p.part(p.next-n))
	return err == nil
}

// receive calls handle with each message, until ctx ends or the pipe breaks.
func (p *pipe[T]) receive(ctx context.Context, handle func(*T)) error {
	var packed bytes.Buffer
	var broken error
	selector := objects.Selector{Labels: pipeLabel + "=" + p.name}
	_, err := p.client.Await(ctx, secrets, p.namespace, selector, func(present objects.Present) bool {
		names := map[string]bool{}
		for _, secret := range present {
			names[secret.Name] = true
		}
		for broken == nil && names[p.part(p.next)] {
			broken = p.take(ctx, p.part(p.next), &packed, handle)
			p.next++
		}
		return broken != nil
	})
	return cmp.Or(broken, err)
}

// take adds a part to packed, handles the message if the part was its last, and deletes the part.
func (p *pipe[T]) take(ctx context.Context, name string, packed *bytes.Buffer, handle func(*T)) error {
	var secret corev1.Secret
	if err := p.client.Read(ctx, secrets, p.namespace, name, &secret); err != nil {
		return err
	}
	packed.Write(secret.Data["part"])
	if _, more := secret.Data["more"]; !more {
		message, err := unpack[T](packed)
		if err != nil {
			return fmt.Errorf("message %s cannot be read: %w", name, err)
		}
		*packed = bytes.Buffer{}
		handle(message)
	}
	return p.client.Delete(ctx, secrets, p.namespace, name, objects.Deletion{})
}

func unpack[T any](packed *bytes.Buffer) (*T, error) {
	unpacker, err := gzip.NewReader(packed)
	if err != nil {
		return nil, err
	}
	message := new(T)
	return message, json.NewDecoder(unpacker).Decode(message)
}
