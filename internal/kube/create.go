package kube

import (
	"context"
	"errors"
	"net/http"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// ErrNameFreed marks a create that was refused because of an object which has gone since. A new create may succeed.
var ErrNameFreed = errors.New("others keep creating and deleting it")

// Creation is a request to create one object.
type Creation struct {
	// Request is the POST.
	Request Request
	// Name is the object's name. A name that the server generates would differ at each attempt, and so make duplicates.
	Name string
	// IsOurs reports whether an object that exists under that name is one that the caller made.
	// It is given the object in the form that Request accepts.
	IsOurs func(existing []byte) bool
}

// Created is how a create went.
type Created struct {
	// Object is the caller's object if the create succeeded. If the error is AlreadyExists,
	// Object is the object that is in the way, or nil if that could not be read.
	Object []byte
	// Found is set if Object was read afterwards, and is not the reply to the create.
	Found bool
	// Uncertain is set if an attempt may have created the object although it failed.
	Uncertain bool
}

// Create is [Client.Do] for a create, whose reply may be lost after the server has made the object.
// The next attempt is then refused. So Create reads the object, and succeeds if the object is the caller's.
func (c *Client) Create(ctx context.Context, creation Creation) (Created, error) {
	reply, err := c.Do(ctx, creation.Request)
	created := Created{Object: reply.Body, Uncertain: reply.Uncertain}
	if err == nil {
		return created, nil
	}
	nameTaken := apierrors.IsAlreadyExists(err)
	// A repeat need not be refused as AlreadyExists: the first attempt may have used up a quota or a port.
	repeatRefused := reply.Uncertain && !Unanswered(err)
	if !nameTaken && !repeatRefused {
		return created, err
	}

	existing, readErr := c.Do(ctx, Request{
		Method:     http.MethodGet,
		Path:       creation.Request.Path + "/" + url.PathEscape(creation.Name),
		Collection: creation.Request.Path,
		Accept:     creation.Request.Accept,
		Secret:     creation.Request.Secret,
	})
	if nameTaken && apierrors.IsNotFound(readErr) {
		return created, ErrNameFreed
	}
	if readErr != nil {
		return created, err
	}
	created.Object, created.Found = existing.Body, true
	if creation.IsOurs(existing.Body) {
		return created, nil
	}
	return created, err
}
