package kube

import (
	"errors"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// ErrNoAnswer marks a request that the cluster neither served nor refused.
var ErrNoAnswer = errors.New("the cluster gave no usable answer")

// Unanswered reports whether an attempt failed because the server, or the way to it, is in trouble.
// A 401 counts, as a token may be in the middle of its renewal.
func Unanswered(err error) bool {
	code := StatusCode(err)
	switch code {
	case 0, http.StatusUnauthorized, http.StatusRequestTimeout, http.StatusTooManyRequests:
		return true
	case http.StatusNotImplemented:
		return false
	}
	return code >= http.StatusInternalServerError && !Racing(err)
}

// Racing reports whether a refusal comes from a race with the cluster's own controllers or webhooks.
func Racing(err error) bool {
	switch StatusCode(err) {
	case http.StatusConflict:
		return strings.Contains(err.Error(), "resourcequotas")
	case http.StatusForbidden:
		return LacksServiceAccount(err) || strings.Contains(err.Error(), "status unknown for quota")
	case http.StatusInternalServerError:
		return strings.Contains(err.Error(), "failed calling webhook")
	}
	return false
}

// Denied reports whether RBAC refused a request.
func Denied(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), `" cannot `)
}

// Malformed reports whether the server will refuse a request however often it is sent, and whoever sends it.
func Malformed(err error) bool {
	return apierrors.IsBadRequest(err) || apierrors.IsInvalid(err) || apierrors.IsMethodNotSupported(err)
}

// LacksServiceAccount reports whether a pod was refused because its ServiceAccount does not exist.
func LacksServiceAccount(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "error looking up service account")
}

// mayHaveActed reports whether the server may have carried out a request although the attempt failed.
func mayHaveActed(err error) bool {
	code := StatusCode(err)
	if code == 0 {
		return !utilnet.IsConnectionRefused(err)
	}
	return code >= http.StatusInternalServerError && Unanswered(err)
}
